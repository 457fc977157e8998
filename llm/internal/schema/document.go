package schema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

// Limits of a schema's text.
const (
	MaxBytes   = 1 << 20
	maxNesting = 128
)

// value is a JSON value of a schema's document. Objects keep the order of their members.
type value struct {
	kind    types  // a number is a fraction, whatever its value
	text    string // of a string, a number or a boolean
	items   []*value
	members map[string]*value // the items of an object, by name

	parent *value
	name   string // or index, within the parent
}

// decode reads a document, in which the last of two members with one name counts.
func decode(text []byte) (*value, error) {
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("the schema has %d bytes, and the limit is %d", len(text), MaxBytes)
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if err := json.Unmarshal(text, new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("the schema is not JSON: %w", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	root := &value{}
	return root, root.read(decoder, 0)
}

func (v *value) read(decoder *json.Decoder, depth int) error {
	if depth > maxNesting {
		return fmt.Errorf("the schema nests more than %d deep", maxNesting)
	}
	token, err := decoder.Token()
	switch token := token.(type) {
	case nil:
		v.kind = null
	case bool:
		v.kind, v.text = boolean, strconv.FormatBool(token)
	case json.Number:
		v.kind, v.text = fraction, token.String()
	case string:
		v.kind, v.text = text, token
	case json.Delim:
		v.kind = array
		if token == '{' {
			v.kind, v.members = object, map[string]*value{}
		}
		return v.readItems(decoder, depth)
	}
	return err
}

func (v *value) readItems(decoder *json.Decoder, depth int) error {
	for decoder.More() {
		item := &value{parent: v, name: strconv.Itoa(len(v.items))}
		if v.kind == object {
			name, err := decoder.Token()
			if err != nil {
				return err
			}
			item.name, _ = name.(string)
		}
		if earlier := v.members[item.name]; earlier != nil {
			*earlier = *item
			item = earlier
		} else {
			v.items = append(v.items, item)
		}
		if v.kind == object {
			v.members[item.name] = item
		}
		if err := item.read(decoder, depth+1); err != nil {
			return err
		}
	}
	_, err := decoder.Token()
	return err
}

// member returns an object's member if it has that kind, and else nil.
func (v *value) member(name string, kind types) *value {
	if member := v.members[name]; member != nil && member.kind == kind {
		return member
	}
	return nil
}

var (
	pointerEscaper   = strings.NewReplacer("~", "~0", "/", "~1")
	pointerUnescaper = strings.NewReplacer("~0", "~", "~1", "/")
)

// pointer returns where the value is in its document, as in "#/properties/age".
func (v *value) pointer() string {
	if v.parent == nil {
		return "#"
	}
	return v.parent.pointer() + "/" + pointerEscaper.Replace(v.name)
}

// at follows a JSON pointer, and returns nil if that leads nowhere.
func (v *value) at(pointer string) *value {
	for _, name := range strings.Split(pointer, "/")[1:] {
		index, err := strconv.Atoi(name)
		if v.kind == array && err == nil && index >= 0 && index < len(v.items) {
			v = v.items[index]
		} else {
			v = v.members[pointerUnescaper.Replace(name)]
		}
		if v == nil {
			return nil
		}
	}
	return v
}

// document resolves the references within a schema. It never fetches anything.
type document struct {
	root *value
	// refHidesSiblings is true up to draft 7, where a schema with $ref has no other keyword.
	refHidesSiblings bool
	idKeyword        string

	bases map[*value]*url.URL // of the values that set one
	named map[string]*value   // by URL, with a fragment for an anchor
}

func newDocument(root *value) *document {
	d := &document{root: root, idKeyword: "$id", bases: map[*value]*url.URL{}, named: map[string]*value{}}
	if draft := root.member("$schema", text); draft != nil {
		d.refHidesSiblings = strings.Contains(draft.text, "draft-0")
		if strings.Contains(draft.text, "draft-04") {
			d.idKeyword = "id"
		}
	}
	base := &url.URL{Scheme: "schema", Host: "document", Path: "/"}
	d.bases[root], d.named[base.String()] = base, root
	d.index(root, base)
	return d
}

// index records the ids and anchors in v.
func (d *document) index(v *value, base *url.URL) {
	const longestID = 2048
	hidden := d.refHidesSiblings && v.member("$ref", text) != nil && v != d.root
	if id := v.member(d.idKeyword, text); id != nil && !hidden {
		if address, err := base.Parse(id.text); err == nil && len(address.String()) <= longestID {
			d.name(address.String(), v)
			if address.Fragment == "" {
				base = address
				d.bases[v] = base
			}
		}
	}
	if anchor := v.member("$anchor", text); anchor != nil {
		d.name(base.String()+"#"+anchor.text, v)
	}
	holdsSchemas := v.name == "properties" || v.name == "$defs" || v.name == "definitions"
	for _, item := range v.items {
		isData := item.name == "const" || item.name == "enum" || item.name == "default" || item.name == "examples"
		if holdsSchemas || !isData {
			d.index(item, base)
		}
	}
}

func (d *document) name(address string, v *value) {
	if d.named[address] == nil {
		d.named[address] = v
	}
}

// resolve returns what a $ref refers to, or nil.
func (d *document) resolve(ref *value) *value {
	owner := ref
	for d.bases[owner] == nil {
		owner = owner.parent
	}
	address, err := d.bases[owner].Parse(ref.text)
	if err != nil {
		return nil
	}
	pointer := address.Fragment
	if !strings.HasPrefix(pointer, "/") {
		return d.named[address.String()]
	}
	address.Fragment, address.RawFragment = "", ""
	if resource := d.named[address.String()]; resource != nil {
		return resource.at(pointer)
	}
	return nil
}

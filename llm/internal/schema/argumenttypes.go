package schema

// Types is a set of JSON's types.
type Types struct{ set types }

// Sets for values whose markup tells whether they are strings.
var (
	OnlyStrings = Types{text}
	NoStrings   = Types{anyType &^ text}
)

// Has reports whether the set has a type, named as in a schema. With "integer" it has "number" too.
func (t Types) Has(name string) bool { return t.set&typeNames[name] != 0 }

// ArgumentTypes tells which types a tool's arguments may have. Its zero value allows all.
type ArgumentTypes struct {
	named  map[string]types
	others types
}

// Of returns the types of the argument with a name.
func (a ArgumentTypes) Of(name string) Types {
	switch {
	case a.named[name] != 0:
		return Types{a.named[name]}
	case a.others != 0:
		return Types{a.others}
	}
	return Types{anyType}
}

// ReadArgumentTypes finds the types of an object's properties, through references and unions. Unlike
// [Compile] it takes any schema, in linear time: what it cannot read allows every type.
func ReadArgumentTypes(schema []byte) ArgumentTypes {
	root, err := decode(schema)
	if err != nil {
		return ArgumentTypes{}
	}
	r := typeReader{document: newDocument(root), known: map[*value]types{}, visited: map[*value]bool{}}
	r.named = map[string]types{}
	r.readProperties(root, 0)
	return r.ArgumentTypes
}

type typeReader struct {
	ArgumentTypes
	document *document
	known    map[*value]types
	visited  map[*value]bool // by readProperties
}

// operands returns the schemas that a keyword lists or refers to.
func (r *typeReader) operands(schema *value, keyword string) []*value {
	if list := schema.member(keyword, array); list != nil {
		return list.items
	}
	if ref := schema.member(keyword, text); ref != nil {
		if target := r.document.resolve(ref); target != nil {
			return []*value{target}
		}
	}
	return nil
}

func (r *typeReader) readProperties(schema *value, depth int) {
	if r.visited[schema] || depth > maxReferences {
		return
	}
	r.visited[schema] = true
	if properties := schema.member("properties", object); properties != nil {
		for _, property := range properties.items {
			// A schema that allows every type says nothing against one that names some.
			switch found, earlier := r.typesOf(property, 0), r.named[property.name]; {
			case earlier == anyType:
				r.named[property.name] = found
			case earlier == 0 || found != anyType:
				r.named[property.name] |= found
			}
		}
	}
	if others := schema.member("additionalProperties", object); others != nil {
		r.others |= r.typesOf(others, 0)
	}
	if patterned := schema.member("patternProperties", object); patterned != nil {
		for _, property := range patterned.items {
			r.others |= r.typesOf(property, 0)
		}
	}
	for _, keyword := range []string{"$ref", "allOf", "anyOf", "oneOf"} {
		for _, operand := range r.operands(schema, keyword) {
			r.readProperties(operand, depth+1)
		}
	}
}

func (r *typeReader) typesOf(schema *value, depth int) types {
	if found, ok := r.known[schema]; ok {
		return found
	}
	if depth > maxReferences {
		return anyType
	}
	r.known[schema] = 0 // A cycle adds nothing to a union.
	found := ownTypes(schema)
	for _, keyword := range []string{"$ref", "allOf"} {
		for _, operand := range r.operands(schema, keyword) {
			found &= r.typesOf(operand, depth+1)
		}
	}
	for _, keyword := range []string{"anyOf", "oneOf"} {
		if operands := r.operands(schema, keyword); len(operands) > 0 {
			var union types
			for _, operand := range operands {
				union |= r.typesOf(operand, depth+1)
			}
			found &= union
		}
	}
	r.known[schema] = found
	return found
}

// ownTypes returns the types that a schema's type, enum and const allow.
func ownTypes(schema *value) types {
	found := anyType
	if names := schema.members["type"]; names != nil {
		named := typeNames[names.text]
		for _, name := range names.items {
			named |= typeNames[name.text]
		}
		if nullable := schema.member("nullable", boolean); nullable != nil && nullable.text == "true" {
			named |= null // as OpenAPI spells it
		}
		found = named
	}
	kindOf := func(v *value) types {
		if v.kind == fraction {
			return number
		}
		return v.kind
	}
	if enum := schema.member("enum", array); enum != nil {
		var listed types
		for _, item := range enum.items {
			listed |= kindOf(item)
		}
		found &= listed
	}
	if constant := schema.members["const"]; constant != nil {
		found &= kindOf(constant)
	}
	return found
}

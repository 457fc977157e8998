package reply

import (
	"cmp"
	"encoding/json"

	"github.com/quire/quire/llm/internal/schema"
)

// tool is what a reply needs of a tool's definition.
type tool struct {
	Name, Description string
	Parameters        json.RawMessage
	Strict            bool

	types schema.ArgumentTypes // once the toolbox has read them
}

// readTool reads a definition, which may or may not be wrapped in "function".
func readTool(definition json.RawMessage) *tool {
	var outer struct {
		tool
		Function *tool
	}
	_ = json.Unmarshal(definition, &outer) // It skips the parts that have another shape.
	t := cmp.Or(outer.Function, &outer.tool)
	t.Strict = t.Strict || outer.Strict
	if string(t.Parameters) == "null" {
		t.Parameters = nil
	}
	return t
}

// ToolName returns the name in a tool's definition.
func ToolName(definition json.RawMessage) string { return readTool(definition).Name }

// toolbox holds the tools that a request's replies may call.
type toolbox struct {
	list     []*tool
	byName   map[string]*tool
	hasTypes bool
}

func newToolbox(definitions []json.RawMessage) *toolbox {
	box := &toolbox{byName: map[string]*tool{}}
	for _, definition := range definitions {
		t := readTool(definition)
		box.list = append(box.list, t)
		box.byName[t.Name] = t
	}
	return box
}

func (box *toolbox) readTypes() {
	if box.hasTypes {
		return
	}
	box.hasTypes = true
	for _, t := range box.list {
		t.types = schema.ReadArgumentTypes(t.Parameters)
	}
}

func (box *toolbox) typesOf(name string) schema.ArgumentTypes {
	if t := box.byName[name]; t != nil {
		return t.types
	}
	return schema.ArgumentTypes{}
}

package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/quire/quire/llm"
)

// constraintFlags say what form an answer must have. They exclude each other.
type constraintFlags struct {
	JSONObject     bool     `xor:"constraint" name:"json-object" help:"Answer with a JSON object."`
	JSONSchema     *string  `xor:"constraint" name:"json-schema" placeholder:"JSON" help:"Answer with JSON that follows this schema."`
	JSONSchemaFile string   `xor:"constraint" name:"json-schema-file" placeholder:"FILE" help:"The same, from a file."`
	Regex          *string  `xor:"constraint" placeholder:"PATTERN" help:"Answer with a text that matches this as a whole."`
	Choice         []string `xor:"constraint" sep:"none" placeholder:"TEXT" help:"Answer with one of these; may be repeated."`
	Grammar        *string  `xor:"constraint" placeholder:"GBNF" help:"Answer with a text of this grammar."`
	GrammarFile    string   `xor:"constraint" placeholder:"FILE" help:"The same, from a file."`
}

// constraint is a request's fields for the form of its answer.
type constraint struct {
	schema, regex, grammar string
	choices                []string
}

func (f *constraintFlags) read(ctx context.Context) (c constraint, err error) {
	var schemaErr, regexErr, grammarErr error
	c.schema, schemaErr = flagOrFile(ctx, "--json-schema", f.JSONSchema, f.JSONSchemaFile)
	c.regex, regexErr = flagOrFile(ctx, "--regex", f.Regex, "")
	c.grammar, grammarErr = flagOrFile(ctx, "--grammar", f.Grammar, f.GrammarFile)
	c.choices = f.Choice
	if f.JSONObject {
		c.schema = `{"type": "object"}`
	}
	return c, errors.Join(schemaErr, regexErr, grammarErr)
}

// flagOrFile returns the text of a flag or of a file, if either is given. An empty one is an error, since it
// would leave the answer free.
func flagOrFile(ctx context.Context, name string, flag *string, file string) (text string, err error) {
	switch {
	case flag != nil:
		text = *flag
	case file != "":
		name = file
		text, err = readFile(ctx, file)
	default:
		return "", nil
	}
	if err == nil && text == "" {
		err = fmt.Errorf("%s is empty", name)
	}
	return text, err
}

func (c constraint) apply(r *llm.Request) {
	r.Schema, r.Regex, r.Grammar, r.Choices = []byte(c.schema), c.regex, c.grammar, c.choices
}

func isConstrained(r llm.Request) bool {
	return len(r.Schema)+len(r.Regex)+len(r.Grammar)+len(r.Choices) > 0
}

// shown returns what to print of a token. Of a constrained answer that is the content alone, so that it can be piped.
func shown(r llm.Request, token llm.Token) string {
	if isConstrained(r) {
		return token.Content
	}
	return token.Text
}

// checkWhole fails a constrained answer that its last token has cut off.
func checkWhole(r llm.Request, last llm.Token) error {
	if isConstrained(r) && last.Finish == llm.Length {
		return errors.New("the answer was cut off, and so may not have the form that was asked for")
	}
	return nil
}

package tokenizer

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/quire/quire/llm/internal/jinja"
)

// A rendering may take baseRenderTime, and renderTimePerByte for each byte of the chat.
// Published templates need a small fraction of that, which leaves room for a busy machine.
const baseRenderTime, renderTimePerByte = 10 * time.Second, 20 * time.Microsecond

// template is a chat template. It is compiled on first use, so that raw prompts
// neither wait for it nor depend on it.
type template struct {
	origin   string // the file, for errors
	source   string
	compile  func() (*jinja.Template, error)
	baseTime time.Duration
	forTools *template // replaces this one in a chat with tools, unless nil

	argumentForms func() argumentForms // found on first use
}

func (t *Tokenizer) newTemplate(origin, source string) *template {
	compile := sync.OnceValues(func() (*jinja.Template, error) {
		if err := checkUTF8(source); err != nil {
			return nil, templateError(origin, err)
		}
		compiled, err := jinja.Compile(source, t.specials.mark)
		return compiled, templateError(origin, err)
	})
	made := &template{origin: origin, source: source, compile: compile, baseTime: baseRenderTime}
	made.argumentForms = sync.OnceValue(func() argumentForms { return t.findArgumentForms(made) })
	return made
}

// optionalTemplate returns the template for source, or nil if source is empty.
func (t *Tokenizer) optionalTemplate(origin, source string) *template {
	if source == "" {
		return nil
	}
	return t.newTemplate(origin, source)
}

// paired returns a model's template, given its usual one and the one for tools. Either may be nil.
func paired(usual, forTools *template) *template {
	if forTools == nil {
		return usual
	}
	if usual == nil {
		usual = brokenTemplate(errors.New(`the model has a chat template for tools, but no template named "default"`))
	}
	usual.forTools = forTools
	return usual
}

func brokenTemplate(err error) *template {
	return &template{compile: func() (*jinja.Template, error) { return nil, err }}
}

func (t *template) choose(chat Chat) *template {
	if len(chat.Tools) > 0 && t.forTools != nil {
		return t.forTools
	}
	return t
}

func templateError(origin string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("chat template in %s: %w", origin, err)
}

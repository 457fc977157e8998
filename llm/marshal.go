package llm

import (
	"encoding/json"
	"errors"

	"github.com/quire/quire/internal/wire"
	"github.com/quire/quire/llm/internal/reply"
	"github.com/quire/quire/llm/tokenizer"
)

// The encodings here carry a request to another replica. They are not for storing, and may change with any release.

// These have no methods, so that they are encoded field by field.
type (
	requestFields     Request
	textRequestFields TextRequest
)

type encodedRequest struct {
	Fields                                  *requestFields
	Templated                               bool
	PromptTools                             []json.RawMessage
	SharedTokens, GenerationPrompt, Dropped int
	Start                                   reply.Start
}

// MarshalBinary encodes a request, prepared or not, for a Replica of the same family. It leaves out the Source.
func (r Request) MarshalBinary() ([]byte, error) {
	if r.AdjustLogits != nil {
		return nil, errors.New("a request with AdjustLogits cannot leave its process")
	}
	return wire.Marshal(encodedRequest{
		(*requestFields)(&r), r.templated, r.promptTools, r.sharedTokens, r.generationPrompt, r.dropped, r.start,
	})
}

// UnmarshalBinary decodes what MarshalBinary has encoded.
func (r *Request) UnmarshalBinary(data []byte) error {
	e := encodedRequest{Fields: (*requestFields)(r)}
	err := wire.Unmarshal(data, &e)
	r.templated, r.promptTools, r.start = e.Templated, e.PromptTools, e.Start
	r.sharedTokens, r.generationPrompt, r.dropped = e.SharedTokens, e.GenerationPrompt, e.Dropped
	return err
}

type encodedTextRequest struct {
	Fields   *textRequestFields
	Prepared []tokenizer.Input
	Skipped  []int
}

// MarshalBinary encodes a request, prepared or not, for a Replica of the same family.
func (r TextRequest) MarshalBinary() ([]byte, error) {
	e := encodedTextRequest{Fields: (*textRequestFields)(&r)}
	for _, text := range r.prepared {
		e.Prepared, e.Skipped = append(e.Prepared, text.Input), append(e.Skipped, text.skipped)
	}
	return wire.Marshal(e)
}

// UnmarshalBinary decodes what MarshalBinary has encoded.
func (r *TextRequest) UnmarshalBinary(data []byte) error {
	e := encodedTextRequest{Fields: (*textRequestFields)(r)}
	if err := wire.Unmarshal(data, &e); err != nil {
		return err
	}
	r.prepared, r.preparedBy = make([]encodedText, min(len(e.Prepared), len(e.Skipped))), nil
	for i := range r.prepared {
		r.prepared[i] = encodedText{e.Prepared[i], e.Skipped[i]}
	}
	return nil
}

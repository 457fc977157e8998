package httpsoak

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
)

// schemas sends schemas that no cache of grammars has, on each route that takes one.
func schemas(f *flooder) action {
	return func(ctx context.Context, client int, random *rand.Rand) error {
		format := object{"type": "json_schema", "schema": randomSchema(random)}
		body := object{"max_tokens": 32, "stream": random.IntN(2) == 0}
		route := []string{chatRoute, responseRoute, messageRoute}[client%3]
		switch route {
		case chatRoute:
			body["messages"], body["response_format"], body["n"] = userSays("a"), format, 1+random.IntN(8)
		case responseRoute:
			body["input"], body["text"] = "a", object{"format": format}
		default:
			body["messages"], body["output_config"] = userSays("a"), object{"format": format}
			body["cache_control"] = object{"type": "ephemeral"}
		}
		return f.send(ctx, f.post(route, body))
	}
}

// randomSchema returns an object with 1 to 8,192 properties, which at most make about 1 MB.
func randomSchema(random *rand.Rand) object {
	kind := random.IntN(3)
	properties := object{}
	for i := range 1 << random.IntN(14) {
		value := object{"enum": []string{words(random, 40), words(random, 40)}}
		switch kind {
		case 1:
			value = object{"type": "string", "pattern": fmt.Sprintf("^[a-z]*a[a-z]{%d}$", 1+random.IntN(30))}
		case 2:
			value = object{"type": "integer", "minimum": -random.Int64N(1e15), "maximum": random.Int64N(1e15)}
		}
		properties[words(random, 8)+strconv.Itoa(i)] = value
	}
	return object{"type": "object", "properties": properties}
}

// storedResponses stores responses that are small or have up to 3 MB of metadata, and continues and reads each.
func storedResponses(f *flooder) action {
	padding := strings.Repeat("a", 3_000_000)
	return func(ctx context.Context, _ int, random *rand.Rand) error {
		metadata := object{"padding": padding[:len(padding)>>random.IntN(12)]}
		body := object{"input": words(random, 200), "max_output_tokens": 4, "metadata": metadata}
		first := f.post(responseRoute, body)
		var reply bytes.Buffer
		f.events.add("%s: sent", f.name)
		status, cutOff := f.server.send(ctx, first, &reply)
		if cutOff != nil {
			return nil //nolint:nilerr // A flood may be cut off.
		}
		var stored struct{ ID string }
		if status != http.StatusOK {
			return f.judge(first, status, reply.Bytes())
		} else if err := json.Unmarshal(reply.Bytes(), &stored); err != nil {
			return err
		}
		next := object{"input": words(random, 200), "max_output_tokens": 4, "previous_response_id": stored.ID}
		if err := f.send(ctx, f.post(responseRoute, next)); err != nil {
			return err
		}
		return f.send(ctx, request{tenant: f.tenant, route: responseRoute + "/" + stored.ID})
	}
}

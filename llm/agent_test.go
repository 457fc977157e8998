package llm_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
)

// object returns the schema of an object, given its properties as "name:type".
func object(properties ...string) string {
	members, names := []string{}, []string{}
	for _, property := range properties {
		name, kind, _ := strings.Cut(property, ":")
		members = append(members, fmt.Sprintf(`%q: {"type": %q}`, name, kind))
		names = append(names, `"`+name+`"`)
	}
	return fmt.Sprintf(`{"type": "object", "properties": {%s}, "required": [%s], "additionalProperties": false}`,
		strings.Join(members, ", "), strings.Join(names, ", "))
}

func tool(name, description, parameters string) json.RawMessage {
	return fmt.Appendf(nil, `{"type": "function", "function": {"name": %q, "description": %q, "parameters": %s}}`,
		name, description, parameters)
}

// task is a question that takes one call of the tool with a name, with an argument.
// Its result has a fact that the answer needs.
type task struct {
	system, question string
	tools            []json.RawMessage
	name, argument   string
	result, fact     string
	output           string
}

var (
	weatherTool = tool("get_weather", "Get the current weather for a city.", object("city:string"))
	emailTool   = tool("send_email", "Send an email.", object("to:string"))
)

// The wording for templates without tools was chosen on the first eight tasks.
var tasks = []task{
	{
		"You are a helpful assistant.", "What is the weather in Paris?", []json.RawMessage{weatherTool},
		"get_weather", "Paris",
		"It is 18 degrees and sunny in Paris.", "18", object("city:string", "temperature:integer"),
	},
	{
		"", "How many units of item A17 are in stock?",
		[]json.RawMessage{tool("check_stock", "Look up the stock of an item.", object("item:string"))},
		"check_stock", "A17",
		"42", "42", object("item:string", "units:integer"),
	},
	{
		"Use the tools to answer.", "What is 17 plus 25?",
		[]json.RawMessage{tool("add", "Add two numbers.", object("a:integer", "b:integer"))},
		"add", "17",
		"42", "42", object("answer:integer"),
	},
	{
		"You are a support agent.", "Where is my order 5521?",
		[]json.RawMessage{
			tool("lookup_order", "Find the status of an order.", object("order_id:string")),
			tool("get_time", "Get the current time.", object()),
		},
		"lookup_order", "5521",
		`{"status": "shipped", "carrier": "DHL"}`, "DHL", object("status:string", "carrier:string"),
	},
	{
		"Answer briefly.", "How many people live in Oslo?",
		[]json.RawMessage{tool("population", "Returns the number of inhabitants of a city.", object("city:string"))},
		"population", "Oslo",
		"717710", "717710", object("city:string", "inhabitants:integer"),
	},
	{
		"", "What does one share of ACME cost?",
		[]json.RawMessage{tool("quote", "Get the price of a stock.", object("symbol:string"))},
		"quote", "ACME",
		`{"price": 93.5}`, "93.5", object("symbol:string", "price:number"),
	},
	{
		"You are a travel agent.", "When does flight LH400 depart?",
		[]json.RawMessage{emailTool, tool("flightInfo", "Details of a flight.", object("number:string")), weatherTool},
		"flightInfo", "LH400",
		"LH400 departs at 10:55 from gate Z52.", "10:55", object("departure:string", "gate:string"),
	},
	{
		"", "Roll a die for me.", []json.RawMessage{tool("roll", "Roll a six-sided die.", object())},
		"roll", "{}",
		"4", "4", object("value:integer"),
	},
	{
		"You are a librarian.", "Who wrote Middlemarch?",
		[]json.RawMessage{tool("search_catalog", "Search for a book by its title.", object("title:string"))},
		"search_catalog", "Middlemarch",
		`{"author": "George Eliot", "year": 1871}`, "Eliot", object("author:string"),
	},
	{
		"", "What time is it in Tokyo?",
		[]json.RawMessage{weatherTool, tool("local_time", "Get the time in a city.", object("city:string"))},
		"local_time", "Tokyo",
		"21:15", "21:15", object("time:string"),
	},
	{
		"You help with banking.", "What is the balance of account 88?",
		[]json.RawMessage{tool("get_balance", "", object("account:integer"))},
		"get_balance", "88",
		"1250", "1250", object("balance:integer"),
	},
	{
		"Be accurate.", "Translate 'apple' into French.",
		[]json.RawMessage{tool("dictionary", "Look up a word.", object("word:string", "language:string"))},
		"dictionary", "apple",
		"pomme", "pomme", object("translation:string"),
	},
}

// outcome counts runs of an agent.
type outcome struct {
	runs      int
	typed     int // It called the task's tool, and then gave a typed result.
	right     int // The call also had the argument, and the result the fact.
	turns     int // after the first
	reusedAll int // turns that reused the whole earlier prompt and answer
}

// runAgent answers a task, with a schema for the content or else with a tool for the result.
func runAgent(t *testing.T, m *llm.Model, task task, r llm.Request, o *outcome) {
	const maxTurns, resultTool = 5, "final_result"
	r.Tools, r.MaxTokens = task.tools, 100
	if r.ToolChoice == llm.ToolsRequired {
		r.Tools = append(slices.Clone(r.Tools),
			tool(resultTool, "The final response which ends this conversation", task.output))
	} else {
		r.Schema = json.RawMessage(task.output)
	}
	if task.system != "" {
		r.Messages = []llm.Message{{Role: "system", Content: task.system}}
	}
	r.Messages = append(r.Messages, llm.Message{Role: "user", Content: task.question})
	o.runs++
	called, asked := false, false
	var earlier llm.Usage
	for turn := range maxTurns {
		result := generate(t, m, r)
		if turn > 0 {
			require.GreaterOrEqual(t, result.Usage.CachedTokens, earlier.PromptTokens)
			o.turns++
			if result.Usage.CachedTokens >= earlier.PromptTokens+earlier.GeneratedTokens-1 {
				o.reusedAll++
			}
		}
		earlier = result.Usage
		switch {
		case result.Finish == llm.Length:
			return
		case len(result.Calls) == 0 || result.Calls[0].Name == resultTool:
			answer := result.Content
			if len(result.Calls) > 0 {
				answer = result.Calls[0].Arguments
			}
			requireFollows(t, task.output, answer)
			if called {
				o.typed++
			}
			if asked && strings.Contains(answer, task.fact) {
				o.right++
			}
			return
		}
		reply := llm.Message{Role: "tool", ToolCallID: result.Calls[0].ID, Content: "OK"}
		if result.Calls[0].Name == task.name {
			called, reply.Content = true, task.result
			asked = asked || strings.Contains(result.Calls[0].Arguments, task.argument)
		}
		r.Messages = append(r.Messages, result.Message(), reply)
	}
}

func TestAgentsOnTheDefaultModel(t *testing.T) {
	if os.Getenv("QUIRE_REAL_MODELS") != "1" {
		t.Skip("set QUIRE_REAL_MODELS=1 to download real models")
	}
	m := open(t, llm.Config{Model: os.Getenv("QUIRE_AGENT_MODEL")})
	for _, choice := range []llm.ToolChoice{llm.ToolsAuto, llm.ToolsRequired} {
		for temperature, seeds := range []uint64{1, 5} {
			var o outcome
			var byTask []int
			for _, task := range tasks {
				before := o.typed
				for seed := range seeds {
					sampling := &llm.Sampling{Temperature: float64(temperature)}
					runAgent(t, m, task, llm.Request{ToolChoice: choice, Sampling: sampling, Seed: &seed}, &o)
				}
				byTask = append(byTask, o.typed-before)
			}
			t.Logf("%s at temperature %d: %+v, typed by task %v", choice, temperature, o, byTask)
			assert.GreaterOrEqual(t, o.typed, o.runs*3/4)
		}
	}
}

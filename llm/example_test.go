package llm_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/quire/quire/llm"
)

// This downloads the default model the first time.
func ExampleModel_Stream() {
	ctx := context.Background()
	model, err := llm.Open(ctx, llm.Config{})
	check(err)
	defer func() { check(model.Close()) }()

	question := []llm.Message{{Role: "user", Content: "What is the capital of France?"}}
	for token, err := range model.Stream(ctx, llm.Request{Messages: question}) {
		check(err)
		fmt.Print(token.Text)
	}
}

// A second request reuses what the first computed. The model here is a tiny random one.
func ExampleModel_Generate() {
	ctx := context.Background()
	model, err := llm.Open(ctx, llm.Config{Model: "testdata/llama", CacheMemory: 1 << 20})
	check(err)
	defer func() { check(model.Close()) }()

	for _, prompt := range [][]int32{{11, 12, 13, 14, 15}, {11, 12, 13, 99}} {
		result, err := model.Generate(ctx, llm.Request{Tokens: prompt, MaxTokens: 8, IgnoreEOS: true})
		check(err)
		fmt.Println(result.Usage.CachedTokens, "cached,", len(result.Tokens), "generated:", result.Finish)
	}
	// Output:
	// 0 cached, 8 generated: length
	// 3 cached, 8 generated: length
}

// This downloads the default model the first time.
func ExampleFill() {
	ctx := context.Background()
	model, err := llm.Open(ctx, llm.Config{})
	check(err)
	defer func() { check(model.Close()) }()

	type City struct {
		Name       string `json:"name"`
		Country    string `json:"country"`
		Population int    `json:"population"`
	}
	question := []llm.Message{{Role: "user", Content: "Describe the capital of France in JSON."}}
	city, err := llm.Fill[City](ctx, model, llm.Request{Messages: question, MaxTokens: 200})
	check(err)
	fmt.Println(city.Name, city.Country, city.Population)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleModel_Embed() {
	ctx := context.Background()
	model, err := llm.Open(ctx, llm.Config{Model: "sentence-transformers/all-MiniLM-L6-v2"})
	if err != nil {
		log.Fatal(err)
	}
	result, err := model.Embed(ctx, llm.TextRequest{Texts: []string{"A quire is a gathering of pages."}})
	if err := errors.Join(err, model.Close()); err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(result.Vectors[0]))
}

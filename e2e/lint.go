//go:build ruleguard

// Package e2e only keeps in go.mod what golangci-lint needs to load the rules of internal/lint.
package e2e

import _ "github.com/quasilyte/go-ruleguard/dsl"

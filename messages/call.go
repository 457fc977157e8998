package messages

import "time"

// Call wraps any request to give it an id or a deadline. Its answer comes wrapped in a Reply.
type Call struct {
	ID any
	// Deadline, unless it is zero, fails the request with context.DeadlineExceeded if it is not done
	// by then. A request that fails changes nothing, but a phase that is cut short aborts its step.
	// The failure waits for a step's earlier requests, and for a reader or writer that blocks.
	Deadline time.Time
	Request  any
}

// Reply is the answer to a Call.
type Reply struct {
	ID     any
	Answer any
}

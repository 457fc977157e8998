package llm

import "slices"

// Requests that arrive together compute their common prefix once: the later ones
// wait until the first has passed it, and the first leaves a checkpoint there.

// leastShared is the shortest prefix, in tokens, that pays for a step's wait and a checkpoint.
const leastShared = 16

// Awaits implements scheduler.Job.
func (j *job) Awaits(admitted *job) bool { return admitted.ahead(j) > 0 }

// ahead returns how many more tokens a running job will prefill that a waiting one can reuse.
func (j *job) ahead(waiting *job) int {
	br := j.active()[0]
	if br.pending() <= 1 || !j.shares || br.shifted() {
		return 0
	}
	shared := waiting.scope.reusable(waiting.prompt[:len(waiting.prompt)-1], j.scopeOf(br), br.tokens)
	if shared >= leastShared {
		return max(shared-br.computed, 0)
	}
	return 0
}

// branchPoints returns where a job's next chunk of tokens needs checkpoints, as counts from the chunk's start:
// at the end of the system prompt and of the last message, and wherever a waiting job's prompt diverges.
func (j *job) branchPoints(tokens int, waiting []*job) (counts []int) {
	if j.active()[0].pending() <= 1 {
		return nil // Spares every decode a pass over the queue.
	}
	// Other chats start from the end of the system prompt. This one goes on from the end of its last message
	// if the template writes the answer otherwise than the model did, as by dropping its thinking.
	for _, end := range []int{j.scope.shared, j.scope.messagesEnd} {
		if count := j.scope.granularity().Floor(end) - j.active()[0].computed; count > 0 && count <= tokens {
			counts = append(counts, count)
		}
	}
	for _, other := range waiting {
		if count := j.ahead(other); count > 0 && count <= tokens {
			counts = append(counts, count)
		}
	}
	slices.Sort(counts)
	return slices.Compact(counts)
}

func commonPrefix(a, b []int32) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

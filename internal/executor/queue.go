package executor

import (
	"sync/atomic"

	"golang.org/x/sys/cpu"
)

// queueWorkers is how many workers share a queue. A cache line takes up to a quarter of a microsecond from core to
// core, so dozens cannot claim from one. With a queue each, the tasks of a late worker would start last.
const queueWorkers = 4

// queue has a share of the current phase's tasks, which are dealt out to the workers in turn. Those that run out of
// tasks take some from other queues.
type queue struct {
	// It is for the workers from first up to first+width, among all.
	first, width, all int

	_ cpu.CacheLinePad
	// The phase cannot end while a claimed task is unfinished, so whoever has claimed one may read do and tasks.
	do         func(worker, task int)
	tasks      int
	unclaimed  atomic.Int64
	unfinished atomic.Int64
	_          cpu.CacheLinePad
}

func queuesFor(workers int) int { return (workers + queueWorkers - 1) / queueWorkers }

func newQueues(workers int) []queue {
	queues := make([]queue, queuesFor(workers))
	for i := range queues {
		q := &queues[i]
		q.first, q.all = i*queueWorkers, workers
		q.width = min(queueWorkers, workers-q.first)
	}
	return queues
}

// share returns how many of a phase's tasks are the queue's.
func (q *queue) share(tasks int) int {
	return tasks/q.all*q.width + min(max(tasks%q.all-q.first, 0), q.width)
}

// task returns the phase's number for the queue's nth task.
func (q *queue) task(n int) int { return n/q.width*q.all + q.first + n%q.width }

// fill starts the queue's share of a phase. Claimed is how many of its first tasks the caller has taken already.
func (q *queue) fill(do func(worker, task int), tasks, claimed int) {
	q.do, q.tasks = do, q.share(tasks)
	q.unfinished.Store(int64(q.tasks))
	q.unclaimed.Store(int64(q.tasks - claimed))
}

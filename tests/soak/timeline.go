package main

import (
	"math"
	"sort"
	"sync"
	"time"
)

// A moment is the time since the soak began.
type moment = time.Duration

var began = time.Now()

func now() moment { return time.Since(began) }

// A timeline holds changes that take a while, such as reloads. Generation N is what N of them leave behind.
type timeline struct {
	mutex        sync.RWMutex
	starts, ends []moment
}

// change runs work as the next change, which counts as under way until grace after it.
func (t *timeline) change(grace time.Duration, work func(generation int)) {
	t.mutex.Lock()
	t.starts, t.ends = append(t.starts, now()), append(t.ends, math.MaxInt64)
	generation := len(t.starts)
	t.mutex.Unlock()
	work(generation)
	t.mutex.Lock()
	t.ends[generation-1] = now() + grace
	t.mutex.Unlock()
}

// generations gives those that may have been in force at some moment of a span.
func (t *timeline) generations(from, to moment) (first, last int) {
	t.mutex.RLock()
	defer t.mutex.RUnlock()
	return sort.Search(len(t.ends), func(i int) bool { return t.ends[i] >= from }),
		sort.Search(len(t.starts), func(i int) bool { return t.starts[i] > to })
}

func (t *timeline) overlaps(from, to moment) bool {
	first, last := t.generations(from, to)
	return first < last
}

func (t *timeline) latest() int {
	_, last := t.generations(0, now())
	return last
}

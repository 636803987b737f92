package redisstream

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/walrelay/walrelay/pkg/sinks/internal/redisclient"
)

const (
	// streamField starts the fields of the cursor's hash that list the streams. They are
	// kept there so that they outlast the relay, and go with the cursor when all is lost.
	streamField = "stream:"
	// mostWatched bounds that list, since a key template can make a stream for each row.
	mostWatched = 4096
	// fieldsAtOnce keeps a command about that list within redisclient.MaxArguments. It is even, so that no pair is split.
	fieldsAtOnce = 2000
	// lookInterval is how often an idle sink looks for its streams.
	lookInterval = 5 * time.Second
)

// streamWatch notices a stream that has been evicted or deleted. Trimming leaves the key, even of an empty stream.
type streamWatch struct {
	// report is nil unless the sink serves a lane.
	report func(description string)
	// written maps each stream that has been written to its table, which unlike its key can be logged.
	written map[string]string
	// absent holds the streams that did not exist when the batch in hand came to them.
	absent   []string
	lookedAt time.Time
}

// OnLoss implements sinks.LossDetector.
func (a *appender) OnLoss(report func(description string)) { a.streams.report = report }

// loadStreams reads which streams this cursor has written to.
func (a *appender) loadStreams(ctx context.Context) error {
	if a.streams.report == nil {
		return nil
	}
	fields, err := a.client.HGetAll(ctx, a.cursorKey()).Result()
	// A user who may not run this command can still write, and its streams are then known from their next writes on.
	if err != nil && !redisclient.IsReply(err) {
		return redisclient.Classify(fmt.Errorf("read cursor %q: %w", a.cursorKey(), err))
	}
	a.streams.written = map[string]string{}
	for field, table := range fields {
		if stream, isStream := strings.CutPrefix(field, streamField); isStream {
			a.streams.written[stream] = table
		}
	}
	return nil
}

// watchStreams is given the entries that a batch has added. It makes a request only if a stream is new or was lost.
func (a *appender) watchStreams(ctx context.Context, added []entry) {
	w := &a.streams
	absent := w.absent
	w.absent = nil
	if w.written == nil {
		return
	}
	a.reportLost(ctx, absent)

	var fields []any
	for i := range added {
		e := &added[i]
		if !startsRun(added, i) {
			continue
		}
		if _, known := w.written[e.stream]; !known && len(w.written) < mostWatched {
			w.written[e.stream] = e.table.String()
			fields = append(fields, streamField+e.stream, e.table.String())
		}
	}
	for some := range slices.Chunk(fields, fieldsAtOnce) {
		a.guard.spoil()
		a.client.HSet(ctx, a.cursorKey(), some...) // If this fails, the streams are listed again after the next claim.
	}
}

// reportLost reports those of the absent streams that had been written to, as one loss, and forgets them.
func (a *appender) reportLost(ctx context.Context, absent []string) {
	var fields, tables []string
	for _, stream := range absent {
		if table, known := a.streams.written[stream]; known {
			fields = append(fields, streamField+stream)
			tables = append(tables, table)
			delete(a.streams.written, stream)
		}
	}
	if len(fields) == 0 {
		return
	}
	slices.Sort(tables)
	a.streams.report("a stream of " + strings.Join(slices.Compact(tables), ", ") + " was evicted or deleted")
	for some := range slices.Chunk(fields, fieldsAtOnce) {
		a.guard.spoil()
		a.client.HDel(ctx, a.cursorKey(), some...) // If this fails, the worst that follows is a second report.
	}
}

// lookForStreams lets an idle sink notice a loss without waiting for the stream's next event.
func (a *appender) lookForStreams(ctx context.Context) {
	if len(a.streams.written) == 0 || time.Since(a.streams.lookedAt) < lookInterval {
		return
	}
	a.streams.lookedAt = time.Now()
	pipeline := a.client.Pipeline()
	absent := askIfAbsent(ctx, pipeline, slices.Collect(maps.Keys(a.streams.written)))
	cursor := pipeline.HMGet(ctx, a.cursorKey(), "position")
	if _, err := pipeline.Exec(ctx); err != nil {
		return
	}
	// If the cursor has gone back too, the next claim reports that, and the loss must not count twice.
	if cursor.Val()[0] == a.position.String() {
		a.reportLost(ctx, absent())
	}
}

// askIfAbsent queues a question about each stream. Once the pipeline has run, its result returns the streams that did not exist.
func askIfAbsent(ctx context.Context, pipeline redis.Pipeliner, streams []string) func() []string {
	answers := make([]*redis.IntCmd, len(streams))
	for i, stream := range streams {
		answers[i] = pipeline.Exists(ctx, stream)
	}
	return func() (absent []string) {
		for i, answer := range answers {
			if answer.Err() == nil && answer.Val() == 0 {
				absent = append(absent, streams[i])
			}
		}
		return absent
	}
}

// Package wording puts the library's messages into the programs' words. The library names its own
// fields, as in `Config.Slot`, but someone who runs a program knows that field as CDC_SLOT_NAME.
package wording

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/walrelay/walrelay/internal/sinkkind"
)

// relayPhrases maps each phrase in which the relay names a field to the one that names its setting.
var relayPhrases = map[string]string{
	"`Config.StateDatabaseURL`":            "STATE_DATABASE_URL",
	"`Config.DatabaseURL`":                 "DATABASE_URL",
	"`Config.PrimaryURL`":                  "CDC_PRIMARY_URL",
	"`Config.Slot`":                        "CDC_SLOT_NAME",
	"`Config.Publication`":                 "CDC_PUBLICATION_NAME",
	"`Config.RequireSlot` is set":          "CDC_AUTO_CREATE_SLOT is false",
	"`Config.RequirePublication` is set":   "CDC_AUTO_CREATE_PUBLICATION is false",
	"`Config.ExcludedTables`":              "CDC_EXCLUDED_TABLES",
	"`Config.Source = Trigger` to use it":  "CDC_SOURCE=trigger, or give a listeners file with -f",
	"`Config.Source = Trigger`":            "CDC_SOURCE=trigger",
	"`Config.Source = PGOutput`":           "CDC_SOURCE=pgoutput",
	"`Config.Source`":                      "CDC_SOURCE",
	"`Config.MaskKey`":                     "CDC_MASK_HMAC_KEY",
	"`Config.Resync`":                      "CDC_ON_GAP=resync",
	"`Config.DeadLetters.Disabled` is set": "CDC_DLQ_ENABLED is false",
	"`Config.DeadLetters.MaxEntries`":      "CDC_DLQ_MAX_ENTRIES",
	"`Config.Repairs.MaxRows`":             "CDC_RESYNC_MAX_ROWS",
	"`Config.ReplayWindow`":                "CDC_REPLAY_WINDOW",
	"`Config.WALBudget`":                   "CDC_WAL_BUDGET",
	"`Config.Backfill.Stage`":              "STATE_REDIS_URL",
	"`OutboxColumns.ID`":                   "outbox.columns.id",
	"`OutboxColumns.Topic`":                "outbox.columns.topic",
	"`OutboxColumns.Key`":                  "outbox.columns.key",
	"`OutboxColumns.Payload`":              "outbox.columns.payload",
	"`OutboxColumns.EventType`":            "outbox.columns.event_type",
	"unset `Outbox.DeleteDelivered`":       "remove delete_after_publish",
	"`Rules.Updates = ChangedUpdates`":     "only_changes: true",
	"`Destination.Rules`":                  "sink YAML",
	"unset its `Rules.OnlyListed`":         "give it sync_all: true",
	"unset `Rules.OnlyListed`":             "set sync_all: true",

	"in spite of `Config.Backfill.Off`, run `": "run `CDC_BACKFILL_MODE=manual ",
}

var replacer = newReplacer()

func newReplacer() *strings.Replacer {
	phrases := maps.Clone(relayPhrases)
	for _, kind := range sinkkind.All {
		maps.Copy(phrases, kind.Phrases)
	}
	// A Replacer takes the first phrase that matches, and some phrases begin with others.
	longestFirst := func(a, b string) int { return cmp.Compare(len(b), len(a)) }
	var pairs []string
	for _, phrase := range slices.SortedFunc(maps.Keys(phrases), longestFirst) {
		pairs = append(pairs, phrase, phrases[phrase])
	}
	return strings.NewReplacer(pairs...)
}

// Text rewords a message.
func Text(message string) string { return replacer.Replace(message) }

// Lines rewords an error, and splits it into its lines.
func Lines(err error) []string { return strings.Split(Text(err.Error()), "\n") }

// Error rewords an error that is about to leave the program. It returns nil for nil.
func Error(err error) error {
	if err == nil || Text(err.Error()) == err.Error() {
		return err
	}
	return errors.New(Text(err.Error()))
}

// Attr rewords a log record's message and attributes. It is a slog.HandlerOptions.ReplaceAttr.
func Attr(_ []string, attr slog.Attr) slog.Attr {
	switch value := attr.Value.Any().(type) {
	case string:
		return slog.String(attr.Key, Text(value))
	case error:
		return slog.String(attr.Key, Text(value.Error()))
	default:
		return attr
	}
}

// Package sinkschema describes the sink YAML as a JSON Schema, which gives editors completion, hover text and warnings of typos.
//
// The schema checks keys and the forms of values. It leaves the rest to the parser in sinkconfig, such as whether a
// filter compiles. Its tests compare it with that parser, key by key. After a change here, write the committed copy again:
//
//	go run ./cmd/relay schema > docs/sinks.schema.json
package sinkschema

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/walrelay/walrelay/internal/settings"
	"github.com/walrelay/walrelay/internal/sinkconfig"
	"github.com/walrelay/walrelay/internal/sinkkind"
)

// Write writes the schema as indented JSON.
func Write(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(file())
}

func file() schema {
	topLevel := keys{
		"sinks":             namedSinks(),
		sinkkind.OutboxName: outbox(sinkkind.Streams).doc("Publishes the rows of an outbox table to Redis Streams, at REDIS_URL."),
	}
	definitions := merge(transformKeys, selectionKeys, tableKeys, sinkKeys, keys{"boolean": boolean, "variable": variable})
	for _, kind := range sinkkind.All {
		for _, name := range kind.Types() {
			topLevel[name] = section(kind)
		}
		definitions[kind.Type+"_sink"] = namedSink(kind)
		if own, ok := tablesOfKind[kind.Type]; ok {
			definitions[tablesDefinition(kind)] = tables(own)
		}
	}
	definitions["tables"] = tables(keyedTable)

	s := object(topLevel).or("null").doc("The sink YAML of walrelay: which tables each sink takes, and what is done to their rows.")
	s.Draft = "http://json-schema.org/draft-07/schema#"
	s.Definitions = definitions
	return s
}

// refs returns references to keys that are among the file's definitions.
func refs(sets ...keys) keys {
	references := keys{}
	for name := range merge(sets...) {
		references[name] = ref(name)
	}
	return references
}

func section(kind *sinkkind.Kind) schema {
	description := "The rules for stdout, which gets the events when no sink is set."
	if address, ok := settings.Address(kind); ok {
		description = fmt.Sprintf("The rules for %s, in the sink that %s switches on.", kind.Title, address.Variable)
	}
	return object(ruleKeys(kind)).or("null").doc(description)
}

// namedSinks lets each sink's type choose the schema of its other keys.
func namedSinks() schema {
	sink := ofType("object").requiring("type")
	for _, kind := range sinkkind.All {
		isOfKind := schema{Required: []string{"type"}, Properties: keys{"type": enum(kind.Types()...)}}
		sink.AllOf = append(sink.AllOf, schema{If: &isOfKind, Then: new(ref(kind.Type + "_sink"))})
	}
	sink.Properties = keys{"type": enum(sinkkind.AllTypes()...).doc(typeDescription)}

	s := mapOf(sink).doc("Sinks by name. Each has its own settings, rules, cursor and dead letters.")
	s.PropertyNames = new(matching(`^[a-z][a-z0-9_-]{0,62}$`, "Use up to 63 lower-case letters, digits, - and _, starting with a letter."))
	return s
}

const typeDescription = "The kind of sink, which decides what its other keys are."

func namedSink(kind *sinkkind.Kind) schema {
	own := keys{
		"type": enum(kind.Types()...).doc(typeDescription),
		"format": orVariable(enum(sinkconfig.Formats...)).
			doc("The form of each event. The default is CDC_FORMAT."),
		"backfill": orVariable(ref("boolean")).
			doc("With false, the relay sends this sink no existing rows unless you request a backfill. The default is true."),
	}
	if kind.Documents {
		own["format"] = orVariable(enum("json")).doc("Documents are always JSON.")
	} else {
		own[sinkkind.OutboxName] = outbox(kind).doc("Makes this sink publish the rows of an outbox table, in place of any other rules.")
	}
	s := object(merge(own, ruleKeys(kind), settingKeys(kind)))
	if address, ok := settings.Address(kind); ok {
		return s.requiring(address.Key)
	}
	return s
}

func outbox(kind *sinkkind.Kind) schema {
	known := keys{
		"table":                text.doc("The outbox table. A name without a schema is in public."),
		"default_topic":        optionalText.doc("The topic for rows that have none, which are otherwise rejected."),
		"delete_after_publish": flag("Deletes each row once its message is published."),
		"columns": object(keys{
			"id":         optionalText.doc("The column with the message's id. The default is id."),
			"topic":      optionalText.doc("The column with the topic. The default is topic."),
			"key":        optionalText.doc("The column whose messages stay in order. The default is aggregate_id."),
			"payload":    optionalText.doc("The column with the message's body. The default is payload."),
			"event_type": optionalText.doc("The column with the message's type. The default is event_type."),
		}).or("null").doc("Other names for the outbox table's columns."),
	}
	switch {
	case kind == sinkkind.Streams:
		known["stream_prefix"] = optionalText.doc("Starts the key of each topic's stream. The default is events.")
	case kind.Topics:
		known["topic_prefix"] = optionalText.doc("Goes right before each message's topic.")
	}
	return object(known).or("null").requiring("table")
}

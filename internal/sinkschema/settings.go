package sinkschema

import (
	"time"

	"github.com/walrelay/walrelay/internal/settings"
	"github.com/walrelay/walrelay/internal/sinkkind"
)

// settingKeys describes a named sink's settings. Their names, types and defaults come from the kind's own struct.
func settingKeys(kind *sinkkind.Kind) keys {
	known := keys{}
	for _, field := range settings.SinkFields(kind, kind.NewConfig()) {
		s := settingType(field).doc(settingDescriptions[field.Variable])
		if field.IsSecret() || field.IsAddress() {
			s = s.notEmpty()
		}
		if field.IsSecret() {
			s.Description += " To keep it out of this file, write ${NAME} and set that variable."
		}
		s.Default = defaultOf(field)
		known[field.Key] = s
	}
	return known
}

func settingType(field settings.Field) schema {
	if choices, ok := settingChoices[field.Variable]; ok {
		return orVariable(choices)
	}
	switch field.Value().(type) {
	case bool:
		return orVariable(ref("boolean"))
	case int, int64:
		return orVariable(integer(0))
	case time.Duration:
		return orVariable(duration)
	case []string:
		return listOf(text).or("string", "number")
	case map[string]string:
		entries := variable.or("object")
		entries.AdditionalProperties = text.or("boolean")
		return entries
	default:
		return optionalText
	}
}

// defaultOf returns nil for a setting that has no default.
func defaultOf(field settings.Field) any {
	if err := field.Set("", ""); err != nil || field.IsZero() {
		return nil
	}
	if d, ok := field.Value().(time.Duration); ok {
		return d.String()
	}
	return field.Value()
}

var settingChoices = keys{
	"REDIS_TRIM":           enum("consumed", "maxlen"),
	"KAFKA_SASL_MECHANISM": caselessEnum("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"),
	"SQS_GROUP_BY":         enum("row", "table"),
}

const (
	redisURL = "The server, as redis://host:6379/0, or rediss:// for TLS."
	tlsCA    = "The path of a certificate authority to trust."
	tlsCert  = "The path of a client certificate."
	tlsKey   = "The path of the client certificate's key."
)

// settingDescriptions has the hover text of each setting, by its variable.
var settingDescriptions = map[string]string{
	"REDIS_URL":            redisURL,
	"REDIS_STREAM_PREFIX":  "Starts the key of every stream.",
	"REDIS_MAX_STREAM_LEN": "About how many entries a stream keeps. 0 keeps all.",
	"REDIS_TRIM":           "consumed keeps the entries that a consumer group still needs. maxlen trims them too.",

	"REDIS_JSON_URL":    redisURL,
	"REDIS_JSON_PREFIX": "Starts every key.",

	"REDIS_CACHE_URL":    redisURL,
	"REDIS_CACHE_PREFIX": "Starts every key that has no template of its own.",

	"MEILISEARCH_URL":     "The server, as http://host:7700.",
	"MEILISEARCH_API_KEY": "A key with the actions documents, indexes, settings and tasks.get.",

	"OPENSEARCH_URL":        "The server, as https://host:9200.",
	"OPENSEARCH_USERNAME":   "The user for basic authentication, unless the URL has one.",
	"OPENSEARCH_PASSWORD":   "That user's password.",
	"OPENSEARCH_API_KEY":    "An API key, in its encoded form.",
	"OPENSEARCH_AWS_REGION": "Signs requests for a domain of Amazon OpenSearch Service in this region.",
	"OPENSEARCH_TLS_CA":     tlsCA,
	"OPENSEARCH_TLS_CERT":   tlsCert,
	"OPENSEARCH_TLS_KEY":    tlsKey,

	"POSTGRES_SINK_URL": "The database to write to, as postgres://user:password@host:5432/database.",

	"NATS_URL":                "The server, as nats://host:4222 or tls://host:4222, with commas between several.",
	"NATS_SUBJECT_PREFIX":     "Starts every subject.",
	"NATS_JETSTREAM":          "With false, events are published without acknowledgement.",
	"NATS_STREAM":             "The stream to look up or create.",
	"NATS_AUTO_CREATE_STREAM": "With false, the relay only publishes, and you create the stream.",
	"NATS_TIMEOUT":            "The limit on connecting, and on each acknowledgement.",
	"NATS_TOKEN":              "A token to log in with.",
	"NATS_CREDENTIALS":        "The path of a .creds file.",
	"NATS_TLS_CA":             tlsCA,
	"NATS_TLS_CERT":           tlsCert,
	"NATS_TLS_KEY":            tlsKey,

	"KAFKA_BROKERS":            "The brokers, each as host:9092.",
	"KAFKA_TOPIC_PREFIX":       "Starts every topic, and the transactional id.",
	"KAFKA_AUTO_CREATE_TOPICS": "With false, the sink waits for you to create a missing topic.",
	"KAFKA_PARTITIONS":         "The partitions of each topic that the sink creates. By default the brokers choose.",
	"KAFKA_REPLICATION_FACTOR": "The replicas of each topic that the sink creates. By default the brokers choose.",
	"KAFKA_MAX_MESSAGE_BYTES":  "The limit on a message, and on a batch, before compression.",
	"KAFKA_SASL_MECHANISM":     "How to log in, if there is a username.",
	"KAFKA_USERNAME":           "The user to log in as, with SASL.",
	"KAFKA_PASSWORD":           "That user's password.",
	"KAFKA_TLS":                "Connects with TLS. Any of tls_ca, tls_cert and tls_key also switches it on.",
	"KAFKA_TLS_CA":             tlsCA,
	"KAFKA_TLS_CERT":           tlsCert,
	"KAFKA_TLS_KEY":            tlsKey,

	"SQS_QUEUE_URL":    "The queue's URL, which also gives the region and the endpoint.",
	"SQS_GROUP_BY":     "Whether a FIFO queue has a message group for each row or for each table.",
	"SQS_STRICT_ORDER": "With false, several events of a busy row share a request to a FIFO queue.",
	"SQS_TIMEOUT":      "The limit on one request.",
	"SQS_CONCURRENCY":  "The most requests in flight.",

	"WEBHOOK_URL":                   "Where to post the events.",
	"WEBHOOK_SIGNING_SECRET":        "The secret that signs each request.",
	"WEBHOOK_EXTRA_SIGNING_SECRETS": "More secrets to sign with, while you rotate them.",
	"WEBHOOK_AUTH_HEADER":           "The value of the Authorization header.",
	"WEBHOOK_TIMEOUT":               "The limit on one request.",
	"WEBHOOK_CONCURRENCY":           "The most requests in flight.",
	"WEBHOOK_MAX_IDLE_CONNS":        "The connections to keep open, which are never fewer than the concurrency.",
	"WEBHOOK_HEADERS":               "More headers, each with its value.",
	"WEBHOOK_BATCH_SIZE":            "Makes each body a JSON array of up to this many events.",
	"WEBHOOK_BATCH_MAX_BYTES":       "The limit on such an array. A larger event goes in one of its own.",
	"WEBHOOK_RATE_LIMIT":            "The most requests a second, such as 10, or a rate such as 600/m or 1000/h.",
}

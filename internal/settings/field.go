package settings

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"regexp"
	"strings"
	"time"

	"github.com/sethvargo/go-envconfig"

	"github.com/walrelay/walrelay/internal/sinkkind"
)

// Field is one setting: a tagged field of Settings, or of a sink's Config.
type Field struct {
	// Variable is the setting's name in the environment, and Key its name in a named sink.
	Variable, Key string

	spec   reflect.StructField
	target reflect.Value
}

// Parser is a setting's type that reads its own text. Its default is its zero value.
type Parser interface {
	// ParseSetting returns an error that reads well after the value, such as "is not a rate".
	ParseSetting(text string) error
}

// fieldsOf lists the tagged fields of the struct that config points to.
func fieldsOf(prefix string, config any) (fields []Field) {
	for spec, target := range reflect.ValueOf(config).Elem().Fields() {
		name, _, _ := strings.Cut(spec.Tag.Get("env"), ",")
		if name != "" {
			fields = append(fields, Field{Variable: prefix + name, Key: strings.ToLower(name), spec: spec, target: target})
		}
	}
	return fields
}

// SinkFields lists the settings of one sink of that kind.
func SinkFields(kind *sinkkind.Kind, config sinkkind.Config) []Field {
	return fieldsOf(kind.Prefix, config)
}

// Fields lists every setting that has a variable, those of the sinks included.
func (s *Settings) Fields() []Field {
	fields := fieldsOf("", s)
	for _, kind := range sinkkind.All {
		fields = append(fields, SinkFields(kind, s.Sinks[kind])...)
	}
	return fields
}

// IsSecret reports whether the value must stay out of logs and errors.
func (f Field) IsSecret() bool { return f.spec.Tag.Get("secret") != "" }

// IsAddress reports whether the setting says where a sink is. A sink cannot do without it.
func (f Field) IsAddress() bool { return f.spec.Tag.Get("address") != "" }

// IsMap reports whether the setting has names and values. Its text is then a JSON object.
func (f Field) IsMap() bool { return f.spec.Type == reflect.TypeFor[map[string]string]() }

// Value returns what the field holds.
func (f Field) Value() any { return f.target.Interface() }

// IsZero reports whether the field holds nothing.
func (f Field) IsZero() bool { return f.target.IsZero() }

// Set parses and checks text, and stores it. Empty text stores the default.
// An error calls the value by shown, since text may have come out of a secret.
func (f Field) Set(text, shown string) error {
	if f.IsMap() {
		return f.setJSON(text)
	}
	if parser, ok := f.target.Addr().Interface().(Parser); ok {
		return f.setParsed(parser, text, shown)
	}
	if text != "" && f.spec.Tag.Get("check") == "postgres" {
		text = withLibpqEnvironment(text)
	}
	value, err := f.parse(text)
	if errors.Is(err, envconfig.ErrMissingRequired) {
		return errors.New("is required, such as postgres://user:password@host:5432/database")
	}
	if err != nil {
		return fmt.Errorf("%s is not %s", shown, describeType(f.Value()))
	}
	if text != "" {
		if err := check(f.spec.Tag.Get("check"), value, shown); err != nil {
			return err
		}
	}
	f.target.Set(value)
	return nil
}

// SetList stores the items of a setting that is a list. Unlike in a variable, an item may have a comma in it.
func (f Field) SetList(items []string) { f.target.Set(reflect.ValueOf(items)) }

// SetMap stores the entries of a setting that is a map.
func (f Field) SetMap(entries map[string]string) { f.target.Set(reflect.ValueOf(entries)) }

// setJSON reads a map as JSON, because a value may have any separator in it. It drops the decoder's error, which may quote a secret.
func (f Field) setJSON(text string) error {
	var entries map[string]string
	if text != "" && json.Unmarshal([]byte(text), &entries) != nil {
		return errors.New(`must be a JSON object of strings, such as {"X-Api-Key": "abc", "X-Tenant": "7"}`)
	}
	f.SetMap(entries)
	return nil
}

func (f Field) setParsed(parser Parser, text, shown string) error {
	if text == "" {
		f.target.SetZero()
		return nil
	}
	if err := parser.ParseSetting(text); err != nil {
		return fmt.Errorf("%s %w", shown, err)
	}
	return nil
}

// parse gives go-envconfig a struct of this field alone, because it stops at its first error.
func (f Field) parse(text string) (reflect.Value, error) {
	holder := reflect.New(reflect.StructOf([]reflect.StructField{{Name: f.spec.Name, Type: f.spec.Type, Tag: f.spec.Tag}}))
	err := envconfig.ProcessWith(context.Background(), &envconfig.Config{
		Target:   holder.Interface(),
		Lookuper: envconfig.LookuperFunc(func(string) (string, bool) { return text, text != "" }),
	})
	return holder.Elem().Field(0), err
}

func describeType(example any) string {
	switch example.(type) {
	case bool:
		return "true or false"
	case time.Duration:
		return "a duration with a unit, such as 500ms or 10s"
	case Size:
		return "a size of at least 1MB with its unit, such as 512MB or 10GB"
	case slog.Level:
		return "DEBUG, INFO, WARN or ERROR"
	case uint16:
		return "a port from 0 to 65535"
	default:
		return "a whole number"
	}
}

var userInfo = regexp.MustCompile(`//[^@/]*@`)

// withLibpqEnvironment lets PGPASSWORD and the like fill in a connection string, as they do for psql.
func withLibpqEnvironment(connString string) string {
	const setting = "libpq_environment=on"
	if !strings.HasPrefix(connString, "postgres://") && !strings.HasPrefix(connString, "postgresql://") {
		return setting + " " + connString
	}
	url := strings.TrimRight(connString, "?&")
	hasQuery := strings.Contains(userInfo.ReplaceAllString(url, ""), "?") // A question mark in the password starts no query.
	if hasQuery {
		return url + "&" + setting
	}
	return url + "?" + setting
}

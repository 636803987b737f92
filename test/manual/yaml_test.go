package manual

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/walrelay/walrelay/internal/settings"
	"github.com/walrelay/walrelay/internal/sinkkind"
	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/internal/wiring"
	"github.com/walrelay/walrelay/test/require"
)

func TestEveryYAMLBlockIsValid(t *testing.T) {
	blocks := YAMLBlocks(t)
	require.Equal(t, "the manual has YAML", len(blocks) > 0, true)
	for _, block := range blocks {
		t.Run(block.Place, func(t *testing.T) {
			testserver.Must(t, validate(t, block.Kind, block.Text))
		})
	}
}

func TestMistakesInYAMLAreFound(t *testing.T) {
	for text, phrase := range map[string]string{
		"colour: red":              "cannot tell",
		"webhook: {sync_al: true}": "sync_al",
		"webhook: {tables: {public.t: {filter: 'new.id =='}}}":  "filter",
		"public.t: {mask: {email: rot13}}":                      "rot13",
		"sinks: {a: {type: kafka, sync_all: true}}":             "brokers",
		"version: 1\nhooks: []":                                 "hooks",
		"sinkConfig: {redis_json: {tables: {t: {colums: []}}}}": "colums",
	} {
		t.Run(phrase, func(t *testing.T) {
			require.Contains(t, fmt.Sprint(validate(t, classify(t, text), text)), phrase)
		})
	}
}

func validate(t *testing.T, kind Kind, text string) error {
	switch kind {
	case SinkYAML:
		return validateFile(t, "SINK_CONFIG_FILE", text)
	case TableEntries:
		return validateTableEntries(t, text)
	case ListenersFile:
		return validateFile(t, "CDC_LISTENERS_FILE", text)
	case HelmValues:
		return validateFilesInValues(t, text)
	case PrometheusConfig:
		return yaml.Unmarshal([]byte(text), new(any)) // The tests in test/infra give it to promtool.
	default:
		return errors.New("cannot tell what this YAML is for: show it from its top-level key, or teach classify its kind")
	}
}

// validateTableEntries accepts entries that some kind of sink takes.
func validateTableEntries(t *testing.T, text string) error {
	indented := "    " + strings.ReplaceAll(text, "\n", "\n    ")
	var problems []error
	for _, section := range []string{"redis_stream", "redis_cache", "meilisearch"} {
		err := validateFile(t, "SINK_CONFIG_FILE", section+":\n  tables:\n"+indented)
		if err == nil {
			return nil
		}
		problems = append(problems, err)
	}
	return errors.Join(problems...)
}

// validateFilesInValues checks the files that Helm passes on unread. The tests in test/infra give the values to Helm itself.
func validateFilesInValues(t *testing.T, text string) error {
	var values map[string]any
	if err := yaml.Unmarshal([]byte(text), &values); err != nil {
		return err
	}
	var problems []error
	for key, variable := range map[string]string{"sinkConfig": "SINK_CONFIG_FILE", "listeners": "CDC_LISTENERS_FILE"} {
		switch file := values[key].(type) {
		case string:
			problems = append(problems, validateFile(t, variable, file))
		case map[string]any:
			content, err := yaml.Marshal(file)
			testserver.Must(t, err)
			problems = append(problems, validateFile(t, variable, string(content)))
		}
	}
	return errors.Join(problems...)
}

// validateFile does what `relay validate` does, which connects to nothing. The variable is the one that names the file.
func validateFile(t *testing.T, variable, text string) error {
	variables, err := variablesFor(text)
	if err != nil {
		return err
	}
	variables[variable] = filepath.Join(t.TempDir(), "block.yaml")
	testserver.Must(t, os.WriteFile(variables[variable], []byte(text), 0o600))
	for name, value := range variables {
		t.Setenv(name, value)
		defer t.Setenv(name, "") // One test may validate several files.
	}
	program, err := wiring.LoadToValidate("")
	if err != nil {
		return err
	}
	program.Close()
	return nil
}

var reference = regexp.MustCompile(`\$\{(\w+)\}`)

// variablesFor makes up the environment that a file takes for granted.
func variablesFor(text string) (map[string]string, error) {
	const secret = "c2VjcmV0LXRoYXQtaXMtbG9uZy1lbm91Z2gtZm9yLWFueS11c2U="
	variables := map[string]string{"CDC_MASK_HMAC_KEY": secret, "AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}
	for _, match := range reference.FindAllStringSubmatch(text, -1) {
		switch name := match[1]; {
		case strings.HasSuffix(name, "DATABASE_URL"):
			variables[name] = addressOf("postgres")
		case strings.HasSuffix(name, "_URL"):
			variables[name] = addressOf("webhook")
		default:
			variables[name] = secret
		}
	}

	// A listeners file has ${NAME} in places where YAML allows no braces.
	var file map[string]any
	if err := yaml.Unmarshal([]byte(reference.ReplaceAllString(text, "$$$1")), &file); err != nil {
		return nil, err
	}
	for section := range file {
		// A section's rules are compiled only if its sink is switched on.
		if kind := sinkkind.OfType(section); kind != nil && kind != sinkkind.Fallback {
			variables[settings.AddressVariable(kind)] = addressOf(kind.Type)
		}
	}
	named, _ := file["sinks"].(map[string]any)
	for _, sink := range named {
		keys, _ := sink.(map[string]any)
		kind := sinkkind.OfType(fmt.Sprint(keys["type"]))
		if kind == nil || kind == sinkkind.Fallback {
			continue
		}
		address, _ := settings.Address(kind)
		if name, isVariable := strings.CutPrefix(fmt.Sprint(keys[address.Key]), "$"); isVariable {
			variables[name] = addressOf(kind.Type)
		}
	}
	return variables, nil
}

// addressOf returns an address in the form that a type of sink takes.
func addressOf(sinkType string) string {
	switch {
	case strings.HasPrefix(sinkType, "redis"):
		return "redis://127.0.0.1:1"
	case sinkType == "postgres":
		return "postgres://127.0.0.1:1/app"
	case sinkType == "nats":
		return "nats://127.0.0.1:1"
	case sinkType == "kafka":
		return "127.0.0.1:1"
	case sinkType == "sqs":
		return "https://127.0.0.1:1/123456789012/queue"
	default:
		return "https://127.0.0.1:1"
	}
}

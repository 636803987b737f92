package settings

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/sethvargo/go-envconfig"
)

// Load reads the settings from variables, where an empty one counts as unset.
// Its error has a line for every bad value. The warnings are about names that
// look like settings and are not.
func Load(variables map[string]string) (_ *Settings, warnings []string, err error) {
	var settings Settings
	var problems []error
	var known []string
	for field, target := range reflect.ValueOf(&settings).Elem().Fields() {
		name := nameOf(field)
		known = append(known, name)
		if isSecret(field) {
			known = append(known, name+"_FILE", name+arnSuffix)
		}
		if launcher := field.Tag.Get("launcher"); launcher != "" && launcher == settings.BackfillLauncher && variables[name] == "" {
			problems = append(problems, fmt.Errorf("%s: is required with CDC_BACKFILL_LAUNCHER=%s", name, launcher))
		}
		if err := loadField(field, target, variables); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", name, err))
		}
	}
	if settings.OnGap == "resync" && settings.BackfillMode == "off" {
		problems = append(problems, errors.New("CDC_ON_GAP: resync needs a backfill, and CDC_BACKFILL_MODE is off"))
	}
	if settings.APIAuth == "off" && settings.APIToken != "" {
		problems = append(problems, errors.New("CDC_API_AUTH: is off, so CDC_API_TOKEN would protect nothing: keep one of them"))
	}
	if strings.ContainsFunc(settings.APIToken, func(r rune) bool { return r <= ' ' || r > '~' }) {
		problems = append(problems, errors.New("CDC_API_TOKEN: must be printable ASCII without spaces, to fit in a header"))
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if strings.HasPrefix(name, "CDC_") && !slices.Contains(known, name) {
			warnings = append(warnings, fmt.Sprintf("%s is not a setting and is ignored; the nearest is %s", name, Nearest(name, known)))
		}
	}
	return &settings, warnings, errors.Join(problems...)
}

// Nearest returns the candidate that name is most likely a slip for.
func Nearest(name string, candidates []string) string {
	return slices.MinFunc(candidates, func(a, b string) int {
		return levenshtein.ComputeDistance(name, a) - levenshtein.ComputeDistance(name, b)
	})
}

func nameOf(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("env"), ",")
	return name
}

func isSecret(field reflect.StructField) bool { return field.Tag.Get("secret") != "" }

// loadField gives go-envconfig one field at a time, as it stops at its first error.
func loadField(field reflect.StructField, target reflect.Value, variables map[string]string) error {
	name := nameOf(field)
	text := variables[name]
	if path := variables[name+"_FILE"]; path != "" && isSecret(field) {
		if text != "" {
			return fmt.Errorf("%s_FILE is set too: keep one of them", name)
		}
		content, err := os.ReadFile(path)
		if err != nil {
			// Not the path: a secret put into the wrong variable would end up in the log.
			return fmt.Errorf("the file that %s_FILE names cannot be read: %w", name, errors.Unwrap(err))
		}
		if text = strings.TrimRight(strings.TrimPrefix(string(content), byteOrderMark), "\r\n"); text == "" {
			return fmt.Errorf("the file that %s_FILE names is empty", name)
		}
	}
	found := map[string]string{}
	if text != "" {
		found[name] = text
	}

	holder := reflect.New(reflect.StructOf([]reflect.StructField{{Name: field.Name, Type: field.Type, Tag: field.Tag}}))
	err := envconfig.ProcessWith(context.Background(), &envconfig.Config{Target: holder.Interface(), Lookuper: envconfig.MapLookuper(found)})
	if errors.Is(err, envconfig.ErrMissingRequired) {
		return errors.New("is required, such as postgres://user:password@host:5432/database")
	} else if err != nil {
		return fmt.Errorf("%q is not %s", text, expected(target.Interface()))
	}
	value := holder.Elem().Field(0)
	if text != "" && field.Tag.Get("check") == "postgres" {
		text = withLibpqEnvironment(text)
		value.SetString(text)
	}
	if text != "" {
		if err := check(field.Tag.Get("check"), text, value); err != nil {
			return err
		}
	}
	target.Set(value)
	return nil
}

// A question mark in the password starts no query.
var userInfo = regexp.MustCompile(`//[^@/]*@`)

// withLibpqEnvironment lets PGPASSWORD and the like fill in a connection string, as they do for psql.
func withLibpqEnvironment(connString string) string {
	const setting = "libpq_environment=on"
	switch url := strings.TrimRight(connString, "?&"); {
	case !strings.HasPrefix(url, "postgres://") && !strings.HasPrefix(url, "postgresql://"):
		return setting + " " + connString
	case strings.Contains(userInfo.ReplaceAllString(url, ""), "?"):
		return url + "&" + setting
	default:
		return url + "?" + setting
	}
}

func expected(example any) string {
	switch example.(type) {
	case bool:
		return "true or false"
	case time.Duration:
		return "a duration with a unit, such as 500ms or 10s"
	case slog.Level:
		return "DEBUG, INFO, WARN or ERROR"
	case uint16:
		return "a port from 0 to 65535"
	default:
		return "a whole number"
	}
}

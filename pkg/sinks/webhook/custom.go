package webhook

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

var (
	validName = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")
	// reservedName matches the headers that sign, describe or frame a request.
	reservedName = regexp.MustCompile(`(?i)^(x-gtc-.*|x-walrelay-.*|webhook-(id|timestamp|signature)|traceparent|tracestate|` +
		`content-(type|length|encoding)|transfer-encoding|host|(proxy-)?connection|keep-alive|te|trailer|upgrade|expect)$`)
)

// fixedHeader returns the headers that every request has. Its errors quote no value.
func fixedHeader(config Config) (http.Header, error) {
	header := http.Header{}
	for _, name := range slices.Sorted(maps.Keys(config.Headers)) {
		if err := addCustom(header, name, config.Headers[name]); err != nil {
			return nil, fmt.Errorf("`webhook.Config.Headers`: %w", err)
		}
	}
	if config.Authorization != "" {
		if header.Get("Authorization") != "" {
			return nil, errors.New("`webhook.Config.Headers` has Authorization, " +
				"and `webhook.Config.Authorization` is set too: keep one of them")
		}
		header.Set("Authorization", config.Authorization)
	}
	if header.Get("User-Agent") == "" {
		header.Set("User-Agent", "walrelay")
	}
	header.Set("Content-Type", config.ContentType)
	return header, nil
}

func addCustom(header http.Header, name, value string) error {
	switch {
	case !validName.MatchString(name):
		// The name is left out, because a missing space after a colon makes the value part of it.
		return errors.New("a header's name is not valid: use letters, digits and -, with no space or colon")
	case reservedName.MatchString(name):
		return fmt.Errorf("the sink decides the header %s itself: remove it, or choose another name", name)
	case header.Get(name) != "":
		return fmt.Errorf("the header %s is given twice: keep one, with commas between its values", name)
	case strings.ContainsFunc(value, unicode.IsControl):
		return fmt.Errorf("the value of %s has a line break or another control character: remove that", name)
	}
	if value := strings.TrimSpace(value); value != "" {
		header.Set(name, value)
	}
	return nil
}

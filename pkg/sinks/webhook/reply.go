package webhook

import (
	"encoding/base64"
	"io"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

// replyBytes is how much of a refusal's body an error keeps.
const replyBytes = 300

// startOf returns the start of a reply, on one line and without our secrets.
func (s *Sink) startOf(body io.Reader) string {
	// More is read than is kept, because a secret that has been cut in two is not recognized.
	start, _ := io.ReadAll(io.LimitReader(body, 16<<10))
	reply := strings.Join(strings.Fields(s.redactor.Replace(string(start))), " ")
	return strings.ToValidUTF8(reply[:min(len(reply), replyBytes)], "")
}

// newRedactor hides the secrets, and all of the URL but its host. Many servers quote the path in a 404, and a path may hold a token.
// It hides each word by itself, because a reply may escape the punctuation between them.
func newRedactor(config Config) *strings.Replacer {
	const shortestWord = 4
	target, _ := url.Parse(config.URL) // New has checked the URL.
	password, _ := target.User.Password()
	login := target.User.Username() + ":" + password
	query, _ := url.QueryUnescape(target.RawQuery) // The raw form is hidden in any case.
	basicAuth := base64.StdEncoding.EncodeToString([]byte(login))
	secrets := []string{config.Authorization, target.RequestURI(), target.Path, query, login, basicAuth}
	for _, value := range config.Headers {
		secrets = append(secrets, strings.TrimSpace(value)) // That is how it is sent.
	}

	isPunctuation := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	var hidden []string
	for _, secret := range slices.Concat(secrets, config.Secrets) {
		hidden = append(hidden, secret)
		hidden = append(hidden, strings.FieldsFunc(secret, isPunctuation)...)
	}
	// The longest come first, or one that starts with another would be hidden only in part.
	slices.SortFunc(hidden, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, text := range hidden {
		if len(text) >= shortestWord {
			pairs = append(pairs, text, "***")
		}
	}
	return strings.NewReplacer(pairs...)
}

package testserver

import (
	"regexp"
	"strings"
)

// LogTraffic is the settings that a cluster needs for Traffic.
var LogTraffic = []string{"log_statement = all", "log_connections = on", "log_line_prefix = '@@ '"}

// Traffic is what clients have asked of a cluster, in order. An entry is a statement's text, or NewConnection.
type Traffic []string

// NewConnection stands in Traffic for a login.
const NewConnection = "(a new connection)"

var loggedStatement = regexp.MustCompile(`(?s)^LOG:  (?:statement|execute [^:]*): (.*)`)

// Traffic reads the log since the cluster was last started. A script is split, so that each of its statements counts.
func (p *Postgres) Traffic() (traffic Traffic) {
	for entry := range strings.SplitSeq(p.process.Stderr.String(), "\n@@ ") {
		if strings.HasPrefix(entry, "LOG:  connection authorized") {
			traffic = append(traffic, NewConnection)
		}
		match := loggedStatement.FindStringSubmatch(entry)
		if match == nil {
			continue
		}
		for statement := range strings.SplitSeq(strings.TrimRight(match[1], "; \t\n"), ";") {
			traffic = append(traffic, strings.Join(strings.Fields(statement), " "))
		}
	}
	return traffic
}

// Count returns how many entries hold a text.
func (t Traffic) Count(text string) (n int) {
	for _, entry := range t {
		if strings.Contains(entry, text) {
			n++
		}
	}
	return n
}

// Connections returns how many of the entries are new connections.
func (t Traffic) Connections() int { return t.Count(NewConnection) }

// Statements returns how many of the entries are statements.
func (t Traffic) Statements() int { return len(t) - t.Connections() }

package postgres

import (
	"maps"
	"net/url"
	"os/user"
	"regexp"
	"slices"
	"strings"
)

// environmentKey, in a connection string, lets PGHOST and the like fill in the rest.
const environmentKey = "libpq_environment"

var (
	wantsEnvironment = regexp.MustCompile(`(^|[?&\s])(` + environmentKey + `|service)\s*=`)
	urlParts         = regexp.MustCompile(`(?s)^(postgres(?:ql)?://(?:([^@/:]*)(?::([^@/]*))?@)?([^/?]*)(?:/([^?]*))?)\??(.*)$`)
	hasPort          = regexp.MustCompile(`:[^:\],]+(,|$)`)
)

// withoutEnvironment gives a connection string a value for every setting that it
// leaves out, since pgx has no other way to be kept from the environment.
func withoutEnvironment(connString string) string {
	if wantsEnvironment.MatchString(connString) {
		return connString
	}
	defaults := map[string]string{"connect_timeout": "0", "sslcertmode": "allow", "target_session_attrs": "any"}
	for key := range strings.FieldsSeq(`host port dbname password passfile application_name options timezone channel_binding require_auth
		sslmode sslkey sslcert sslrootcert sslpassword sslsni sslnegotiation min_protocol_version max_protocol_version`) {
		defaults[key] = ""
	}
	if account, err := user.Current(); err == nil {
		defaults["user"] = account.Username
	}

	// The defaults go first, as the last value of a key wins.
	var pairs strings.Builder
	parts := urlParts.FindStringSubmatch(connString)
	if parts == nil {
		for _, key := range slices.Sorted(maps.Keys(defaults)) {
			pairs.WriteString(key + "='" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(defaults[key]) + "' ")
		}
		return pairs.String() + connString
	}
	address, hosts, query := parts[1], parts[4], parts[6]
	inAddress := map[string]bool{"user": parts[2] != "", "password": parts[3] != "", "dbname": parts[5] != "",
		"host": hosts != "" && hosts[0] != ':', "port": hasPort.MatchString(hosts)}
	for _, key := range slices.Sorted(maps.Keys(defaults)) {
		if !inAddress[key] {
			pairs.WriteString(key + "=" + url.PathEscape(defaults[key]) + "&")
		}
	}
	return address + "?" + strings.TrimSuffix(pairs.String()+query, "&")
}

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/walrelay/walrelay/test/require"
)

const userTypes = `
	CREATE TYPE mood AS ENUM ('ok', 'so so', 'NULL');
	CREATE TYPE pair AS (a int, b text);
	CREATE DOMAIN quantity AS int;
	CREATE DOMAIN small_quantity AS quantity;
	CREATE DOMAIN stamps AS timestamptz[];`

var oddSessionDefaults = []string{
	"datestyle = 'SQL, DMY'", "intervalstyle = sql_standard", "timezone = 'Asia/Kathmandu'",
	"bytea_output = escape", "extra_float_digits = -3", "client_encoding = LATIN1",
}

// Each is a type, a literal and the JSON that it must become.
var valueCases = [][3]string{
	{"int2", `-32768`, `-32768`},
	{"int4", `7`, `7`},
	{"int8", `9007199254740993`, `9007199254740993`},
	{"oid", `4294967295`, `4294967295`},
	{"float4", `1.1`, `1.1`},
	{"float8", `0.30000000000000004`, `0.30000000000000004`},
	{"float8", `1e21`, `1e+21`},
	{"float8", `-0`, `-0`},
	{"float8", `NaN`, `"NaN"`},
	{"float4", `Infinity`, `"Infinity"`},
	{"float8", `-Infinity`, `"-Infinity"`},
	{"bool", `yes`, `true`},
	{"bool", `no`, `false`},
	{"numeric", `12345678901234567890.1200`, `"12345678901234567890.1200"`},
	{"numeric", `NaN`, `"NaN"`},
	{"numeric", `-Infinity`, `"-Infinity"`},
	{"timestamptz", `2026-03-04 05:06:07.25+02`, `"2026-03-04T03:06:07.25Z"`},
	{"timestamptz", `0001-01-01 00:00:00+00`, `"0001-01-01T00:00:00Z"`},
	{"timestamptz", `infinity`, `"infinity"`},
	{"timestamptz", `12026-01-01 00:00:00+00`, `"12026-01-01 00:00:00+00"`},
	{"timestamptz", `0100-01-01 00:00:00+00 BC`, `"0100-01-01 00:00:00+00 BC"`},
	{"timestamp", `2026-03-04 05:06:07.000001`, `"2026-03-04T05:06:07.000001Z"`},
	{"timestamp", `-infinity`, `"-infinity"`},
	{"date", `2026-03-04`, `"2026-03-04T00:00:00Z"`},
	{"date", `0044-03-15 BC`, `"0044-03-15 BC"`},
	{"bytea", `\xdeadbeef`, `"3q2+7w=="`},
	{"bytea", ``, `""`},
	{"bytea", `\x` + strings.Repeat("000000", 100) + "ff", `"` + strings.Repeat("AAAA", 100) + `/w=="`},
	{"jsonb", `{"n": 9007199254740993, "d": 1.10, "s": "a b\"c"}`, `{"d":1.10,"n":9007199254740993,"s":"a b\"c"}`},
	{"json", "{\n\t\"b\" : 1e400,\r\n \"a\": [ \"é \\\\\" ]}", `{"b":1e400,"a":["é \\"]}`},
	{"jsonb", `"text"`, `"text"`},
	{"int4[]", `{1,NULL,3}`, `[1,null,3]`},
	{"int4[]", `{}`, `[]`},
	{"int4[]", `{{1,2},{3,4}}`, `[[1,2],[3,4]]`},
	{"int4[]", `[0:1]={5,6}`, `[5,6]`},
	{"text[]", `{"NULL",NULL,"","a,b","{c}","d\"e\\",é}`, `["NULL",null,"","a,b","{c}","d\"e\\","é"]`},
	{"numeric[]", `{1.10,NaN}`, `["1.10","NaN"]`},
	{"float8[]", `{1.5,Infinity}`, `[1.5,"Infinity"]`},
	{"bool[]", `{t,f}`, `[true,false]`},
	{"bytea[]", `{"\\x01ff"}`, `["Af8="]`},
	{"jsonb[]", `{"{\"a\": \"b\\\"\"}",1.0}`, `[{"a":"b\""},1.0]`},
	{"timestamptz[]", `{"2026-03-04 05:06:07+02",infinity}`, `["2026-03-04T03:06:07Z","infinity"]`},
	{"uuid[]", `{A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11}`, `["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"]`},
	{"box[]", `{(1,1),(0,0);(3,3),(2,2)}`, `["(1,1),(0,0)","(3,3),(2,2)"]`},
	{"mood", `so so`, `"so so"`},
	{"mood[]", `{ok,"so so","NULL"}`, `["ok","so so","NULL"]`},
	{"pair[]", `{"(1,\"x y\")"}`, `["(1,\"x y\")"]`},
	{"small_quantity", `5`, `5`},
	{"quantity[]", `{5}`, `[5]`},
	{"stamps", `{"2026-03-04 00:00:00+00"}`, `["2026-03-04T00:00:00Z"]`},
	{"stamps[]", `{"{\"2026-03-04 00:00:00+00\"}",NULL}`, `[["2026-03-04T00:00:00Z"],null]`},
	{"text", "a\"b\\c\n\t\x01<é>😀", `"a\"b\\c\n\t\u0001<é>😀"`},
	{"text", ``, `""`},
	{"char(4)", `ab`, `"ab  "`},
	{"interval", `1 year 2 mons 3 days 04:05:06.7`, `"1 year 2 mons 3 days 04:05:06.7"`},
	{"time", `05:06:07.5`, `"05:06:07.5"`},
	{"timetz", `05:06:07+02`, `"05:06:07+02"`},
	{"inet", `192.0.2.1`, `"192.0.2.1"`},
	{"macaddr", `08:00:2b:01:02:03`, `"08:00:2b:01:02:03"`},
	{"tstzrange", `[2026-03-04 05:00+02,)`, `"[\"2026-03-04 03:00:00+00\",)"`},
	{"varbit", `101`, `"101"`},
	{"point", `(1,2)`, `"(1,2)"`},
	{"int2vector", `1 2`, `"1 2"`},
	{"money", `12.34`, `"$12.34"`},
}

// valuesTable returns SQL for a table v with a column for each case, and for one row of it.
func valuesTable() (create, insert string) {
	var columns, literals []string
	for i, c := range valueCases {
		columns = append(columns, fmt.Sprintf("c%d %s", i, c[0]))
		literals = append(literals, "$v$"+c[1]+"$v$")
	}
	return userTypes + "CREATE TABLE v (id int PRIMARY KEY, " + strings.Join(columns, ", ") + ")",
		"INSERT INTO v VALUES (1, " + strings.Join(literals, ", ") + ")"
}

func TestValuesDoNotDependOnSessionDefaults(t *testing.T) {
	p := newPipeline(t, oddSessionDefaults...)
	create, insert := valuesTable()
	p.pg.Exec(create)
	p.start("TZ", "America/St_Johns", "DATABASE_URL", p.pg.URL+"?options=-c%20TimeZone%3DAsia/Tokyo")
	p.pg.Exec("SET client_encoding = UTF8", insert, "INSERT INTO v (id) VALUES (2)")
	p.settle()

	events := p.events("cdc:public:v")
	for i, c := range valueCases {
		column := fmt.Sprint("c", i)
		if got := events[0].Field(column); got != c[2] {
			t.Errorf("%s %q: got %s, want %s", c[0], c[1], got, c[2])
		}
		require.Equal(t, "NULL "+c[0], events[1].Field(column), "null")
	}
	require.Equal(t, "the commit time's zone", events[0].Metadata.Timestamp.Location().String(), "UTC")
}

func TestOtherDatabaseEncodingsBecomeUTF8(t *testing.T) {
	for encoding, want := range map[string]string{"LATIN1": `"café"`, "SQL_ASCII": "\"caf\uFFFD\""} {
		t.Run(encoding, func(t *testing.T) {
			p := newPipeline(t)
			p.pg.Exec("CREATE DATABASE legacy TEMPLATE template0 ENCODING " + encoding)
			legacy := p.pg.Use("legacy")
			legacy.Exec(`CREATE TABLE t (id int PRIMARY KEY, body text)`)
			p.start("DATABASE_URL", legacy.URL)
			legacy.Exec(`INSERT INTO t VALUES (1, convert_from('\x636166e9', '` + encoding + `'))`)
			p.awaitLength(tStream, 1)
			require.Equal(t, "body", p.events(tStream)[0].Field("body"), want)
		})
	}
}

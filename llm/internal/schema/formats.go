package schema

import "fmt"

// Dates and times are RFC 3339's, without the year 0 and leap seconds, which many parsers refuse.
const (
	year     = `(?:[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])`
	fourth   = `(?:0[48]|[2468][048]|[13579][26])` // the multiples of 4 from 04 to 96
	leapYear = `(?:\d\d` + fourth + `|` + fourth + `00)`
	monthDay = `(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)`
	date     = `(?:` + year + `-` + monthDay + `|` + leapYear + `-02-29)`

	hourMinute = `(?:[01]\d|2[0-3]):[0-5]\d`
	clock      = hourMinute + `:[0-5]\d(?:\.\d{1,9})?(?:Z|[+-]` + hourMinute + `)`

	durationTime = `T(?:\d+H(?:\d+M(?:\d+S)?)?|\d+M(?:\d+S)?|\d+S)`
	durationDate = `(?:\d+Y(?:\d+M(?:\d+D)?)?|\d+M(?:\d+D)?|\d+D)`
	duration     = `P(?:` + durationDate + `(?:` + durationTime + `)?|` + durationTime + `|\d+W)`
)

const (
	hex   = `[0-9a-fA-F]`
	octet = `(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`
	ipv4  = octet + `(?:\.` + octet + `){3}`

	label    = `[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?`
	hostname = label + `(?:\.` + label + `)*`
	atom     = "[\\w!#$%&'*+/=?^`{|}~-]+"
	email    = atom + `(?:\.` + atom + `)*@` + label + `(?:\.` + label + `)+`
)

const (
	punycode      = `(?:^|\.)[xX][nN]--` // begins a label that is valid only if it decodes
	longLocalPart = `^[^@]{65}`
)

// ipv6 has eight groups, of which "::" stands for one or more and an IPv4 address for the last two.
var ipv6 = func() string {
	const group = hex + `{1,4}`
	const lastTwo = `(?:` + group + `:` + group + `|` + ipv4 + `)`
	pattern := `(?:` + group + `:){6}` + lastTwo
	for after := range 8 {
		head, tail := "", ""
		if before := 7 - after; before > 0 {
			head = fmt.Sprintf(`(?:%s(?::%[1]s){0,%d})?`, group, before-1)
		}
		if after == 1 {
			tail = group
		} else if after > 1 {
			tail = fmt.Sprintf(`(?:%s:){%d}%s`, group, after-2, lastTwo)
		}
		pattern += `|` + head + `::` + tail
	}
	return pattern
}()

// The parts of RFC 3986's URIs.
const (
	percent   = `%` + hex + hex
	safe      = `\w.~!$&'()*+,;=\-`
	segment   = `(?:[` + safe + `:@]|` + percent + `)`
	authority = `(?:(?:[` + safe + `:]|` + percent + `)*@)?(?:[` + safe + `]|` + percent + `)*(?::\d*)?`
	segments  = `(?:/` + segment + `*)*`
	rooted    = `//` + authority + segments + `|/(?:` + segment + `+` + segments + `)?`
	trailer   = `(?:\?(?:[/?]|` + segment + `)*)?(?:#(?:[/?]|` + segment + `)*)?`

	uri          = `[a-zA-Z][a-zA-Z0-9+.-]*:(?:` + rooted + `|` + segment + `+` + segments + `)?` + trailer
	relativeURI  = `(?:` + rooted + `|(?:[` + safe + `@]|` + percent + `)+` + segments + `)?` + trailer
	uriReference = uri + `|` + relativeURI
)

const (
	jsonPointer = `(?:/(?:[^~/]|~[01])*)*`
	anyString   = `(?s:.*)`
	base64      = `(?:[a-zA-Z0-9+/]{4})*(?:[a-zA-Z0-9+/]{2}==|[a-zA-Z0-9+/]{3}=)?`
)

// uuidOf returns the pattern of one version of RFC 9562's UUIDs.
func uuidOf(version int) string {
	return fmt.Sprintf(`%[1]s{8}-%[1]s{4}-%[2]d%[1]s{3}-[89abAB]%[1]s{3}-%[1]s{12}`, hex, version)
}

// formats has the formats of strings. The international ones are held to their ASCII part.
var formats = map[string]struct {
	pattern string
	longest int    // characters, if there is a limit
	without string // a pattern that must find no match, if there is one
}{
	"date":      {pattern: date},
	"time":      {pattern: clock},
	"date-time": {pattern: date + `T` + clock},
	"duration":  {pattern: duration},

	"email":        {email, 254, longLocalPart},
	"idn-email":    {email, 254, longLocalPart},
	"hostname":     {hostname, 253, punycode},
	"idn-hostname": {hostname, 253, punycode},
	"ipv4":         {pattern: ipv4},
	"ipv6":         {pattern: ipv6},

	"uri":           {pattern: uri},
	"iri":           {pattern: uri},
	"url":           {pattern: uri},
	"uri-reference": {pattern: uriReference},
	"iri-reference": {pattern: uriReference},

	"uuid":                  {pattern: hex + `{8}(?:-` + hex + `{4}){3}-` + hex + `{12}`},
	"json-pointer":          {pattern: jsonPointer},
	"relative-json-pointer": {pattern: `(?:0|[1-9]\d*)(?:#|` + jsonPointer + `)`},

	// OpenAPI's and pydantic's.
	"byte":     {pattern: base64},
	"base64":   {pattern: base64},
	"binary":   {pattern: anyString},
	"password": {pattern: anyString},
	"path":     {pattern: anyString},

	"ipvanyaddress": {pattern: ipv4 + `|` + ipv6},

	"uuid1": {pattern: uuidOf(1)},
	"uuid3": {pattern: uuidOf(3)},
	"uuid4": {pattern: uuidOf(4)},
	"uuid5": {pattern: uuidOf(5)},
	"uuid6": {pattern: uuidOf(6)},
	"uuid7": {pattern: uuidOf(7)},
	"uuid8": {pattern: uuidOf(8)},
}

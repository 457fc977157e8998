package reply

import "strings"

const (
	functionOpener  = "<function="
	functionCloser  = "</function>"
	parameterOpener = "<parameter="
	parameterCloser = "</parameter>"
)

// parseXMLCall reads <function=f><parameter=key>value</parameter>…</function>.
func parseXMLCall(body string, tools *toolbox) []Call {
	body, closed := strings.CutSuffix(strings.Trim(body, space), functionCloser)
	name, rest := cutTag(body, functionOpener)
	if !closed || name == "" {
		return nil
	}
	var members []string
	for rest = strings.TrimLeft(rest, space); rest != ""; {
		key, afterKey := cutTag(rest, parameterOpener)
		value, afterValue, ok := cutValue(afterKey)
		if key == "" || !ok {
			return nil
		}
		members = append(members, member(key, tools.parameter(name, key).toJSON(value)))
		rest = afterValue
	}
	return []Call{{Name: name, Arguments: object(members)}}
}

// cutTag returns the name in the tag that starts text, or "" if there is no such tag.
func cutTag(text, opener string) (name, rest string) {
	text, opened := strings.CutPrefix(text, opener)
	name, rest, closed := strings.Cut(text, ">")
	if !opened || !closed || strings.ContainsAny(name, "<\n") {
		return "", ""
	}
	return strings.Trim(name, space), rest
}

// cutValue returns a value without the line break on each side. Values are not escaped, so a closer
// ends one only if the next parameter or the end of text follows.
func cutValue(text string) (value, rest string, ok bool) {
	for at := 0; ; {
		found := strings.Index(text[at:], parameterCloser)
		if found < 0 {
			return "", "", false
		}
		value = text[:at+found]
		at = at + found + len(parameterCloser)
		rest = strings.TrimLeft(text[at:], space)
		if rest == "" || strings.HasPrefix(rest, parameterOpener) {
			unclosed := strings.Contains(value, "\n"+parameterOpener)
			return strings.TrimSuffix(strings.TrimPrefix(value, "\n"), "\n"), rest, !unclosed
		}
	}
}

func endsInParameter(body string, quoted bool) bool {
	opened := strings.LastIndex(body, parameterOpener)
	closed := max(strings.LastIndex(body, parameterCloser), strings.LastIndex(body, functionCloser))
	return opened > closed || quoted && closed < 0
}

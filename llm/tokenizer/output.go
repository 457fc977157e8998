package tokenizer

// output collects the ids of one text.
type output struct {
	ids    idList
	limit  int            // of ids; past it the meter fails with [ErrTooLong]
	barred map[int32]bool // ids that no word may yield
	meter  *meter

	// truncating says that the ids up to the limit are wanted even if the text has more.
	truncating bool
}

func (o *output) addToken(id int32) {
	o.ids.add(id)
	o.checkLimit()
}

func (o *output) checkLimit() {
	if o.ids.len() > o.limit {
		o.meter.fail(tooLong(o.limit))
	}
}

// room returns how many tokens the next word may have before it can be refused without being encoded.
func (o *output) room() int {
	if o.truncating {
		return noLimit
	}
	return o.limit - o.ids.len()
}

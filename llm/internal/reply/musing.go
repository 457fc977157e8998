package reply

// musing reads a reply's thinking. Some models write their calls at its end, and then answer nothing. It
// holds such calls back: they are made if the reply ends there, and are reasoning if anything follows.
// The methods of a nil musing, other than add, do nothing.
type musing struct {
	finder finder
	in     input
	out    *output

	held   []byte // the text of the calls
	heldAt int    // its offset
	calls  callList
}

func newMusing(rules *callRules, out *output) *musing {
	m := &musing{out: out}
	m.finder = finder{callRules: rules, sink: m, state: inText}
	return m
}

func (m *musing) add(s span) {
	m.in.text += s.text
	m.finder.read(&m.in)
}

// close is called at the end of the thinking, which the model may have ended itself.
func (m *musing) close(ended bool) {
	if m == nil {
		return
	}
	m.in.ended = ended
	m.finder.finish(&m.in)
	if !m.finder.call.whole {
		m.dismiss()
	}
}

// dismiss turns the held calls into reasoning.
func (m *musing) dismiss() {
	if m == nil || len(m.held) == 0 {
		return
	}
	m.out.think(span{string(m.held), m.heldAt})
	m.held = nil
	m.calls.take()
}

// carryOut makes the held calls.
func (m *musing) carryOut() {
	if m == nil {
		return
	}
	for _, call := range m.calls.take() {
		m.out.beginCall(call.Name)
		m.out.arguments(call.Arguments)
	}
	m.held = nil
}

func (m *musing) text(s span) {
	if len(m.held) > 0 && isBlank(s.text) {
		m.markup(s)
		return
	}
	m.dismiss()
	m.out.think(s)
}

func (m *musing) markup(s span) {
	if len(m.held) == 0 {
		m.heldAt = s.offset
	}
	m.held = append(m.held, s.text...)
}

func (m *musing) beginCall(name string)  { m.calls.beginCall(name) }
func (m *musing) arguments(piece string) { m.calls.arguments(piece) }

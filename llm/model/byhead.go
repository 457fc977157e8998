package model

// byHead is the scratch memory of a projection that has a matrix for each head. Its buffers
// have a row for each head of each token, and a head's rows are neighbours.
type byHead struct {
	inputs, outputs buffer
	bounds          []int // of the heads' rows
	dst, x          *buffer
}

// The operations on a token's row.
type (
	splitHeads byHead
	joinHeads  byHead
)

// projectHeads projects each head at the front of x by its own matrix. In dst each head has room of that size.
func (p *pass) projectHeads(dst *buffer, room int, each []projection, x *buffer) *buffer {
	b := &p.byHead
	b.dst, b.x = dst, x
	b.bounds = resized(b.bounds, len(each)+1)
	for head := range b.bounds {
		b.bounds[head] = head * p.rows
	}
	b.inputs.resize(len(each)*p.rows, each[0].parts[0].weights.In)
	p.eachRow((*splitHeads)(b))
	p.projectEach(&b.outputs, each, b.bounds, &b.inputs, setting)
	dst.resize(p.rows, len(each)*room)
	p.eachRow((*joinHeads)(b))
	return dst
}

func (s *splitHeads) apply(_ *pass, row int) {
	for head, first := range s.bounds[:len(s.bounds)-1] {
		copy(s.inputs.row(first+row), s.x.row(row)[head*s.inputs.width:])
	}
}

func (j *joinHeads) apply(_ *pass, row int) {
	heads := len(j.bounds) - 1
	for head, first := range j.bounds[:heads] {
		copy(j.dst.row(row)[head*j.dst.width/heads:], j.outputs.row(first+row))
	}
}

package page

// NewSnapshot lets tests show the page a pool that stands still.
var NewSnapshot = newSnapshot

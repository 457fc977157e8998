package settings

// The values of layer_types in config.json.
const (
	FullAttention    = "full_attention"
	SlidingAttention = "sliding_attention"
	ChunkedAttention = "chunked_attention"
	LinearAttention  = "linear_attention"
	Convolution      = "conv"
)

// AllButEvery picks all layers but the last of each period, as keys such as sliding_window_pattern do.
func AllButEvery(period int) func(layer int) bool {
	return func(layer int) bool { return (layer+1)%period != 0 }
}

// maxScaledContext is the count of positions that float32 tells apart.
const maxScaledContext = 1 << 24

// ScaledContext returns the length in tokens to which RoPE scaling by a factor extends a context.
func ScaledContext(original int, factor float64) int {
	return int(min(float64(original)*factor, maxScaledContext))
}

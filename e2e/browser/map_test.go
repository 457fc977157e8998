package browser

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

// awaitArea waits until the number of pixels on the map that have a colour of the theme matches a pattern.
func (b *tab) awaitArea(colour, pattern string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`(map => {
		const wanted = parseInt(getComputedStyle(map).getPropertyValue("--%s").slice(1) + "ff", 16);
		const pixels = new DataView(map.getContext("2d").getImageData(0, 0, map.width, map.height || 1).data.buffer);
		let area = 0;
		for (let i = 0; i < pixels.byteLength; i += 4) area += pixels.getUint32(i) === wanted;
		return area;
	})($("#map"))`, colour), pattern)
}

const some = `[1-9]\d+`

func TestTheMapTellsOfEachBlock(t *testing.T) {
	s := newSite(t, smallPool, server.Options{})
	s.freeze(t, everyUse())
	b := s.open(t)
	b.awaitText("#legend b", `2\|2\|1\|1\|194`)
	b.awaitText("#sequences tr:last-child > *", `r2\|65\|5–69\|0–1 shared, 2 own, \|`)
	b.awaitText("#extent", `The first \d+ of 200 blocks.*`)

	b.eval(`$("#map").focus()`)
	for _, step := range [][2]string{
		{kb.ArrowLeft, "Block 0 is shared by r1 and r2."},
		{kb.ArrowRight, "Block 1 is shared by r1, r2 and 1 other holder."},
		{kb.ArrowRight, "Block 2 is held by r2."},
		{kb.ArrowRight, "Block 3 is free."},
		{kb.End, "Block 6 is cached.*"},
		{kb.ArrowLeft, "Block 5 is pinned.*"},
		{kb.ArrowDown, `Block \d\d is free.`},
		{kb.ArrowUp + kb.ArrowLeft, "Block 4 is held by r1."},
		{kb.Home, "Block 0 .*"},
	} {
		b.press(step[0])
		b.awaitText("#readout, #spoken", step[1]+`\|`+step[1])
	}

	b.awaitArea("owner-1", some)
	b.click("#sequences tr:last-child")
	b.awaitArea("owner-1", "0")
	b.awaitArea("owner-2", some)

	b.click("#whole")
	b.awaitText("#extent", `All 200 blocks.*`)
	b.click("#map")
	b.awaitText("#readout", `Block \d\d+ is free.`)
}

func TestBothSchemesOnANarrowWindow(t *testing.T) {
	s := newSite(t, smallPool, server.Options{})
	s.freeze(t, everyUse())
	b := s.open(t)
	b.do(chromedp.EmulateViewport(320, 640, chromedp.EmulateScale(2)))
	for _, scheme := range [][2]string{{"dark", `rgb\(\d\d, .*`}, {"light", `rgb\(2\d\d, .*`}} {
		b.setScheme(scheme[0])
		b.await(`getComputedStyle(document.body).backgroundColor`, scheme[1])
		for _, colour := range []string{"free", "cached", "reserved", "shared", "owner-1", "owner-2"} {
			b.awaitArea(colour, some)
		}
	}
	require.Equal(t, "0", b.eval(`document.documentElement.scrollWidth - document.documentElement.clientWidth`))
}

func TestAHundredThousandBlocks(t *testing.T) {
	s := newSite(t, llm.Config{CacheBlocks: hugePool, BlockSize: 4}, server.Options{})
	pool := scattered()
	pool.blocks[hugePool-1].holders = 2
	s.freeze(t, pool)
	b := s.open(t)
	b.awaitText("#legend b", `1\|99,999\|0\|0\|0`)
	b.awaitArea("shared", `1|4`) // The last block is drawn too.
	b.eval(`$("#map").focus()`)
	b.press(kb.End + kb.ArrowLeft)
	b.awaitText("#spoken", "Block 99,998 is held by r30.")
}

// BenchmarkFrame times the page's work on one snapshot of 100,000 scattered blocks:
// parsing, the table and its layout, and the map down to its pixels.
func BenchmarkFrame(b *testing.B) {
	s := newSite(b, llm.Config{CacheBlocks: hugePool, BlockSize: 4}, server.Options{})
	bytes := s.freeze(b, scattered())
	tab := s.open(b)
	tab.awaitText("#extent", "All 100,000 .*")
	totals := map[string]float64{}
	for b.Loop() {
		var unpack, table, paint float64
		_, err := fmt.Sscan(tab.eval(`await (async () => {
			const [{unpack}, {showSequences}, {layOut, paint}] = await Promise.all(
				["snapshot", "sequences", "paint"].map(name => import("./static/" + name + ".js")));
			const [text, map] = [await (await fetch("cache/live")).text(), $("#map")];
			const time = work => { const start = performance.now(); work(); return performance.now() - start; };
			let snapshot;
			return [
				time(() => snapshot = unpack(JSON.parse(text))),
				time(() => { showSequences(snapshot); return map.clientWidth; }),
				time(() => {
					paint(map, layOut(snapshot.blocks.length, map.width), snapshot, null, null);
					map.getContext("2d").getImageData(0, 0, 1, 1);
				}),
			].join(" ");
		})()`), &unpack, &table, &paint)
		require.NoError(b, err)
		totals["unpack-ms"] += unpack
		totals["table-ms"] += table
		totals["paint-ms"] += paint
	}
	for unit, total := range totals {
		b.ReportMetric(total/float64(b.N), unit)
	}
	b.ReportMetric(float64(bytes), "JSON-bytes")
}

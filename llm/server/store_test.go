package server

import (
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAFloodOfTheStoreEvictsTheFloodersOwn(t *testing.T) {
	const entry = 1000
	s := newStore[string](20 * entry)
	put := func(tenant, user, id string) { s.put(owner{tenant, user}, id, id, entry-storedBytes) }
	put("a", "", "quiet tenant")
	put("b", "quiet", "quiet user")
	for i := range 100 {
		put("b", "flooder", strconv.Itoa(i))
		s.get("b", "0")
		require.LessOrEqual(t, s.usedBytes(), s.size)
	}
	require.Equal(t, []string{"quiet tenant"}, slices.Collect(s.all("a")))
	kept := slices.Collect(s.all("b"))
	require.Equal(t, []string{"quiet user", "83"}, kept[:2])
	require.Equal(t, []string{"99", "0"}, kept[len(kept)-2:])

	for i := range 100 {
		put("b", strconv.Itoa(i), "user "+strconv.Itoa(i))
	}
	require.Equal(t, "user 81", slices.Collect(s.all("b"))[0], "among many users, the oldest value goes")
	s.put(owner{"a", ""}, "large", "large", s.size/4)
	s.clear(func(tenant string) bool { return tenant == "b" }, time.Now())
	require.EqualValues(t, entry, s.usedBytes())
}

func TestAPinExpiresUnlessItIsRenewedAndMakesWayForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ps := pins{byTenant: map[string][]*pin{}}
		reserve := func(id string, bytes int64, lifetime time.Duration) error {
			return ps.reserve("a", &pin{id: id, bytes: bytes, lifetime: lifetime}, 10)
		}
		after := func(wait time.Duration) (ids string) {
			time.Sleep(wait)
			synctest.Wait()
			ps.mu.Lock()
			defer ps.mu.Unlock()
			for _, p := range ps.byTenant["a"] {
				ids += p.id
			}
			return ids
		}
		require.NoError(t, reserve("a", 3, longLifetime))
		require.NoError(t, reserve("b", 3, shortLifetime))
		require.NoError(t, reserve("c", 3, shortLifetime))
		require.Equal(t, "abc", after(4*time.Minute))
		for _, id := range []string{"a", "b"} {
			require.True(t, ps.renew("a", &pin{id: id, lifetime: shortLifetime}))
		}
		require.False(t, ps.renew("other", &pin{id: "c", lifetime: shortLifetime}))
		require.Equal(t, "ab", after(4*time.Minute))

		require.NoError(t, reserve("d", 6, 0))
		require.Equal(t, "ad", after(0))
		require.Error(t, reserve("e", 5, shortLifetime))
		require.Equal(t, "ad", after(51*time.Minute))
		require.Equal(t, "d", after(time.Minute))
	})
}

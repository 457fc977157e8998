// The nodes' rates of transfer, from the differences between two statuses.

const longestGap = 10; // seconds; an average over more is no current rate

let last = { time: -Infinity, named: new Map() };

// withRates adds pullRate and sendRate, in bytes a second, to the nodes of a status taken at a time in seconds.
// They are 0 for a node that is new, has restarted, or shares its name.
export function withRates(nodes, time) {
  const named = Map.groupBy(nodes, (node) => node.name);
  const earlier = last;
  last = { time, named };
  const seconds = time - earlier.time;
  return nodes.map((node) => {
    const before = earlier.named.get(node.name) ?? [];
    const comparable = seconds <= longestGap && before.length === 1 && named.get(node.name).length === 1;
    const rate = (counter) => (comparable ? Math.max(node[counter] - before[0][counter], 0) / seconds : 0);
    return { ...node, pullRate: rate("pulled_bytes"), sendRate: rate("sent_bytes") };
  });
}

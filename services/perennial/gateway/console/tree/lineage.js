/** The last event that two members share, or 0. Only a fork has its parent's events; a child starts its own. */
export function lastShared(a, b, members) {
  const [ofA, ofB] = [a, b].map((id) => lineOf(id, members));
  const common = [...ofA.keys()].find((id) => ofB.has(id));
  return common ? Math.min(ofA.get(common), ofB.get(common)) : 0;
}

/** For the agent and each that it was forked from, nearest first, how many of that one's events it has. */
function lineOf(id, members) {
  const line = new Map([[id, members.get(id).agent.seq]]);
  for (let origin; (origin = members.get(id)?.agent.forked_from);) {
    const [parent, seq] = origin.split("@");
    line.set((id = parent), Number(seq));
  }
  return line;
}

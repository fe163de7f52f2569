#pragma once

namespace weft::tools {

/// The page's style sheet. `--c` is the colour of the dispatch that an element belongs to.
inline constexpr const char* kStyle = R"(
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1b2230; --soft: #626c7d; --line: #e1e5eb;
  --edge: #a4adbb; --c: #667085; --mono: ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace; }
@media (prefers-color-scheme: dark) {
  :root { --page: #12151b; --card: #1b2029; --ink: #e6e9ef; --soft: #98a2b3; --line: #2c3340; --edge: #5d6779; } }
.c0 { --c: #2f6fde; } .c1 { --c: #c75b12; } .c2 { --c: #12876f; } .c3 { --c: #9350d0; }
.c4 { --c: #cc3d6b; } .c5 { --c: #5f8416; } .c6 { --c: #14809f; } .c7 { --c: #9a7008; }
* { box-sizing: border-box; }
body { max-width: 1240px; margin: 0 auto; padding: 32px 24px; background: var(--page); color: var(--ink);
  font: 14px/1.5 system-ui, sans-serif; }
h1 { margin: 0; font: 600 28px/1.3 var(--mono); overflow-wrap: anywhere; }
h2 { margin: 0 0 4px; font-size: 16px; }
p { margin: 0 0 12px; color: var(--soft); }
code, pre { font: 12.5px/1.6 var(--mono); }
pre { margin: 0; }
section, .figure { min-width: 0; padding: 16px 20px; overflow-x: auto; background: var(--card);
  border: 1px solid var(--line); border-radius: 10px; }
main, .row { display: flex; gap: 16px; }
main { flex-direction: column; }
.row { flex-wrap: wrap; align-items: flex-start; }
.row > section { flex: 1 1 auto; max-width: 100%; }
.row > .graph p { width: 0; min-width: max(100%, 240px); }
.figure { flex: 1 1 180px; align-self: stretch; color: var(--soft); }
.figure b { display: block; color: var(--ink); font-size: 24px; font-weight: 600; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th { color: var(--soft); font-size: 12px; font-weight: 500; text-align: left; white-space: nowrap; }
th, td { padding: 6px 14px 6px 0; vertical-align: baseline; }
td { border-top: 1px solid var(--line); }
tr:target { background: color-mix(in srgb, #f5c518 22%, transparent); }
tr { scroll-margin: 40vh; }
.number { text-align: right; white-space: nowrap; }
small { color: var(--soft); font-size: 12px; }
a { color: inherit; text-decoration: none; }
.badge { display: inline-block; min-width: 20px; padding: 0 4px; border-radius: 10px; background: var(--c);
  color: #fff; font-size: 11px; font-weight: 600; line-height: 20px; text-align: center; }
.given { --fill: var(--page); --stroke: var(--edge); --text: var(--ink); }
.stored { --fill: var(--c); --stroke: var(--c); --text: #fff; }
.kept { --fill: color-mix(in srgb, var(--c) 20%, var(--card)); --stroke: var(--c); --text: var(--ink); }
.inlined { --fill: var(--card); --stroke: var(--c); --text: var(--ink); }
.chip { display: inline-block; margin: 1px 0; padding: 0 6px; border: 1px solid var(--stroke); border-radius: 5px;
  background: var(--fill); color: var(--text); font: 12px/20px var(--mono); white-space: nowrap; }
.chip.inlined { border-style: dashed; }
.bar { position: relative; width: 200px; height: 12px; }
.bar i { position: absolute; inset: 0 auto 0 0; border-radius: 2px; background: var(--c); }
.bar i:first-child { opacity: .3; }
svg { display: block; max-width: 100%; margin: 0 auto; }
svg rect { fill: var(--fill); stroke: var(--stroke); stroke-width: 1.2; }
svg .inlined rect { stroke-dasharray: 4 3; }
svg a:hover rect { stroke-width: 2.5; }
svg text { fill: var(--text); font: 12px var(--mono); text-anchor: middle; dominant-baseline: central; }
.edge { fill: none; stroke: var(--edge); stroke-width: 1.2; }
.last { marker-end: url(#tip); }
marker { fill: var(--edge); }
)";

}  // namespace weft::tools

#version 460
#include "guides.glsl"

BUILTIN(GuideSearch search; WarpGrid grid;);

void main() {
  if (ITEM >= p.items) return;
  store_warp(p.grid, ITEM, search_at(p.search, pixel_of(p.grid, ITEM)));
}

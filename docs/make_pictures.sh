#!/usr/bin/env bash
# Usage: docs/make_pictures.sh
# Makes the pictures of the docs from the program's own scenes and a drawn sketch. It needs ImageMagick, and impasto on PATH.
set -euo pipefail
docs=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"

# Usage: sheet NAME COLUMNS PICTURE...
sheet() { montage "${@:3}" -tile "$2x" -geometry +2+2 -quality 88 "$docs/$1.jpg"; }

# The first page: a landscape, and the two styles.
impasto scene voxels land.png --size 600x500
impasto run glass land.png glass.png
impasto run woodcut land.png woodcut.png
mogrify -gravity center -crop 600x400+0+30 +repage land.png glass.png woodcut.png
sheet styles 3 land.png glass.png woodcut.png

# A JPEG of quality 40, enlarged by Lanczos's filter and by upscale2x.
impasto scene dendrite coral.png --shape sphere --size 800x600
convert coral.png -gravity center -crop 600x400+0+0 +repage -font DejaVu-Serif -pointsize 30 -gravity northwest \
  -annotate +12+12 Dendrite -resize 50% -quality 40 small.jpg
convert small.jpg -filter Lanczos -resize 200% lanczos.png
impasto run upscale2x small.jpg upscaled.png
sheet upscale 2 lanczos.png upscaled.png

# A sketch of two daisies, and the two generators.
daisy() {
  echo "push graphic-context translate $1 scale $2,$2 line 0,0 -6,300"
  for angle in $(seq 0 24 359); do
    echo "push graphic-context rotate $((angle + angle % 7)) ellipse $((44 + angle % 5)),0 32,9 0,360 pop graphic-context"
  done
  echo "circle 0,0 19,0"
  for seed in $(seq 1 40); do echo "circle $((seed * 7 % 27 - 13)),$((seed * 11 % 25 - 12)) $((seed * 7 % 27 - 13)).3,$((seed * 11 % 25 - 12))"; done
  echo "pop graphic-context"
}
convert -size 256x256 xc: -fill white -stroke black -strokewidth 1.6 -draw "$(daisy 94,92 1) $(daisy 190,184 0.72)" sketch.png
impasto run paint sketch.png paint.png
impasto run flowers sketch.png flowers.png
sheet paint 3 sketch.png paint.png flowers.png

# The gallery of scenes.
scene() { impasto scene "$2" "scene-$1.png" --size 520x325 "${@:3}"; }
scene 1 dendrite
scene 2 dendrite --shape sphere
scene 3 dendrite --shape cube
scene 4 crowd --mode gather --frames 900
scene 5 voxels --fill
scene 6 points
scene 7 trails
scene 8 dendrite --shape sphere --effect glass
scene 9 trails --effect paint --seen-size 512x320
sheet scenes 3 scene-?.png

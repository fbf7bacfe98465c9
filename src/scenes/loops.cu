#include "backends/cuda/loop.cuh"
#include "scenes/loops/agents.h"
#include "scenes/loops/blocks.h"
#include "scenes/loops/bones.h"
#include "scenes/loops/branches.h"
#include "scenes/loops/cubes.h"
#include "scenes/loops/motes.h"
#include "scenes/loops/shading.h"

using namespace impasto::scenes;

IMPASTO_CUDA_LOOP(Clear);
IMPASTO_CUDA_LOOP(SumChunks);
IMPASTO_CUDA_LOOP(RunThroughChunks);
IMPASTO_CUDA_LOOP(CountMembers);
IMPASTO_CUDA_LOOP(QueueMembers);
IMPASTO_CUDA_LOOP(RankMembers);
IMPASTO_CUDA_LOOP(RepeatTriangles);

IMPASTO_CUDA_LOOP(MarkInside);
IMPASTO_CUDA_LOOP(CountSurface);
IMPASTO_CUDA_LOOP(MakeVertices);
IMPASTO_CUDA_LOOP(MakeTriangles);

IMPASTO_CUDA_LOOP(Ripen);
IMPASTO_CUDA_LOOP(Sprout);
IMPASTO_CUDA_LOOP(CountSprouts);
IMPASTO_CUDA_LOOP(Attract);
IMPASTO_CUDA_LOOP(FindBones);
IMPASTO_CUDA_LOOP(Weigh);
IMPASTO_CUDA_LOOP(Bake);
IMPASTO_CUDA_LOOP(Unmould);
IMPASTO_CUDA_LOOP(PlaceCopies<PlaceTube>);

IMPASTO_CUDA_LOOP(Emit);
IMPASTO_CUDA_LOOP(PlaceLiving);
IMPASTO_CUDA_LOOP(SortVelocities);
IMPASTO_CUDA_LOOP(Flock);
IMPASTO_CUDA_LOOP(Walk);
IMPASTO_CUDA_LOOP(PlaceCopies<PlaceFigure>);
IMPASTO_CUDA_LOOP(PlaceCopies<PlaceGround>);

IMPASTO_CUDA_LOOP(RaiseColumns);
IMPASTO_CUDA_LOOP(FillVolume);
IMPASTO_CUDA_LOOP(CountBlocks);
IMPASTO_CUDA_LOOP(PlaceCopies<PlaceBlock>);

IMPASTO_CUDA_LOOP(Invalidate);
IMPASTO_CUDA_LOOP(Stir);

IMPASTO_CUDA_LOOP(Swim);
IMPASTO_CUDA_LOOP(FollowJoints);
IMPASTO_CUDA_LOOP(ApplyMoves);
IMPASTO_CUDA_LOOP(PlaceCopies<PlaceSkin>);

IMPASTO_CUDA_LOOP(Project);
IMPASTO_CUDA_LOOP(DrawSmall);
IMPASTO_CUDA_LOOP(DrawPieces);
IMPASTO_CUDA_LOOP(Survey);
IMPASTO_CUDA_LOOP(Expose);
IMPASTO_CUDA_LOOP(Shade);
IMPASTO_CUDA_LOOP(Remember);

#include "backends/cuda/parallel_for.cuh"
#include "scenes/loops/agents.h"
#include "scenes/loops/blocks.h"
#include "scenes/loops/bones.h"
#include "scenes/loops/branches.h"
#include "scenes/loops/marching_cubes.h"
#include "scenes/loops/particles.h"
#include "scenes/loops/shading.h"

using namespace impasto::scenes;

IMPASTO_CUDA_PARALLEL_FOR(Clear);
IMPASTO_CUDA_PARALLEL_FOR(ReduceChunks);
IMPASTO_CUDA_PARALLEL_FOR(ScanChunks);
IMPASTO_CUDA_PARALLEL_FOR(CountPerCell);
IMPASTO_CUDA_PARALLEL_FOR(ScatterToCells);
IMPASTO_CUDA_PARALLEL_FOR(SortWithinCells);
IMPASTO_CUDA_PARALLEL_FOR(InstanceTriangles);

IMPASTO_CUDA_PARALLEL_FOR(MarkInside);
IMPASTO_CUDA_PARALLEL_FOR(CountSurface);
IMPASTO_CUDA_PARALLEL_FOR(MakeVertices);
IMPASTO_CUDA_PARALLEL_FOR(MakeTriangles);

IMPASTO_CUDA_PARALLEL_FOR(Ripen);
IMPASTO_CUDA_PARALLEL_FOR(Sprout);
IMPASTO_CUDA_PARALLEL_FOR(CountSprouts);
IMPASTO_CUDA_PARALLEL_FOR(Attract);
IMPASTO_CUDA_PARALLEL_FOR(FindBones);
IMPASTO_CUDA_PARALLEL_FOR(CountDescendants);
IMPASTO_CUDA_PARALLEL_FOR(Voxelize);
IMPASTO_CUDA_PARALLEL_FOR(ToWorldSpace);
IMPASTO_CUDA_PARALLEL_FOR(PlaceInstances<PlaceTube>);

IMPASTO_CUDA_PARALLEL_FOR(SpawnAgents);
IMPASTO_CUDA_PARALLEL_FOR(GatherLivePositions);
IMPASTO_CUDA_PARALLEL_FOR(SortVelocities);
IMPASTO_CUDA_PARALLEL_FOR(Flock);
IMPASTO_CUDA_PARALLEL_FOR(UpdateAgents);
IMPASTO_CUDA_PARALLEL_FOR(PlaceInstances<PlaceFigure>);
IMPASTO_CUDA_PARALLEL_FOR(PlaceInstances<PlaceGround>);

IMPASTO_CUDA_PARALLEL_FOR(ComputeColumns);
IMPASTO_CUDA_PARALLEL_FOR(FillVolume);
IMPASTO_CUDA_PARALLEL_FOR(CountBlocks);
IMPASTO_CUDA_PARALLEL_FOR(PlaceInstances<PlaceBlock>);

IMPASTO_CUDA_PARALLEL_FOR(ResetParticles);
IMPASTO_CUDA_PARALLEL_FOR(UpdateParticles);

IMPASTO_CUDA_PARALLEL_FOR(UpdateChains);
IMPASTO_CUDA_PARALLEL_FOR(ComputeSkinMatrices);
IMPASTO_CUDA_PARALLEL_FOR(ForwardKinematics);
IMPASTO_CUDA_PARALLEL_FOR(PlaceInstances<SkinVertex>);

IMPASTO_CUDA_PARALLEL_FOR(ProjectVertices);
IMPASTO_CUDA_PARALLEL_FOR(RasteriseSmall);
IMPASTO_CUDA_PARALLEL_FOR(RasteriseTiles);
IMPASTO_CUDA_PARALLEL_FOR(ResolveGBuffer);
IMPASTO_CUDA_PARALLEL_FOR(ShadowAndAO);
IMPASTO_CUDA_PARALLEL_FOR(Shade);
IMPASTO_CUDA_PARALLEL_FOR(StorePreviousPositions);

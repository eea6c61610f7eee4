/* The heat equation by backward Euler, in PETSc: one solve by conjugate gradients in each time step. */
#include <petscdmda.h>
#include <petscksp.h>

enum { STEPS = 30, POINTS = 400 };

static PetscErrorCode assemble(DM grid, Mat matrix, PetscScalar diffusion)
{
    DMDALocalInfo own;
    PetscCall(DMDAGetLocalInfo(grid, &own));
    for (PetscInt j = own.ys; j < own.ys + own.ym; j++)
        for (PetscInt i = own.xs; i < own.xs + own.xm; i++) {
            MatStencil star[] = {
                {.i = i, .j = j},     {.i = i - 1, .j = j}, {.i = i + 1, .j = j},
                {.i = i, .j = j - 1}, {.i = i, .j = j + 1},
            };
            PetscScalar weights[] = {1 + 4 * diffusion, -diffusion, -diffusion, -diffusion, -diffusion};
            PetscCall(MatSetValuesStencil(matrix, 1, star, 5, star, weights, INSERT_VALUES));
        }
    PetscCall(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
    PetscCall(MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
    return 0;
}

int main(int argc, char **argv)
{
    DM grid;
    Mat matrix;
    Vec now, before;
    KSP solver;
    PetscInt iterations;
    PetscReal size;

    PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
    PetscCall(DMDACreate2d(PETSC_COMM_WORLD, DM_BOUNDARY_PERIODIC, DM_BOUNDARY_PERIODIC, DMDA_STENCIL_STAR,
                           POINTS, POINTS, PETSC_DECIDE, PETSC_DECIDE, 1, 1, NULL, NULL, &grid));
    PetscCall(DMSetUp(grid));
    PetscCall(DMCreateMatrix(grid, &matrix));
    PetscCall(assemble(grid, matrix, 10));
    PetscCall(DMCreateGlobalVector(grid, &now));
    PetscCall(VecDuplicate(now, &before));
    PetscCall(VecSetRandom(now, NULL));

    PetscCall(KSPCreate(PETSC_COMM_WORLD, &solver));
    PetscCall(KSPSetOperators(solver, matrix, matrix));
    PetscCall(KSPSetType(solver, KSPCG));
    PetscCall(KSPSetInitialGuessNonzero(solver, PETSC_TRUE));
    PetscCall(KSPSetTolerances(solver, 1e-8, PETSC_DEFAULT, PETSC_DEFAULT, PETSC_DEFAULT));

    for (int step = 1; step <= STEPS; step++) {
        PetscCall(VecCopy(now, before));
        PetscCall(KSPSolve(solver, before, now));
        if (step % 10 == 0) {
            PetscCall(KSPGetIterationNumber(solver, &iterations));
            PetscCall(VecNorm(now, NORM_2, &size));
            PetscCall(PetscPrintf(PETSC_COMM_WORLD, "step %d: %d iterations, norm %g\n", step,
                                  (int)iterations, (double)size));
        }
    }
    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "%d steps\n", STEPS));

    PetscCall(KSPDestroy(&solver));
    PetscCall(VecDestroy(&before));
    PetscCall(VecDestroy(&now));
    PetscCall(MatDestroy(&matrix));
    PetscCall(DMDestroy(&grid));
    return PetscFinalize();
}

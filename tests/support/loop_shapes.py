"""Time loops as programs really write them, for support.loops.run. Each marks its true steps."""


def halo(p, faces=2):
    for face in range(faces):
        p.call("Irecv", peer=face)
    for face in range(faces):
        p.call("Isend", peer=face)
    p.call("Waitall", took=30)


def dot(p):
    p.call("Allreduce")


def conjugate_gradients(p, iterations):
    for _ in range(iterations):
        halo(p)
        p.work(100)
        dot(p)
        p.work(50)
        dot(p)


def rebuild(p):
    for face in range(2):
        p.call("Sendrecv", peer=face)
    p.work(3000)


def read_input(p, entries=300, took=50):
    for _ in range(entries):
        p.work(took)
        p.call("Bcast")
        p.call("Allgather")


def stages_and_a_solver(p):
    read_input(p)
    for step in range(1, 41):
        with p.step():
            for _ in range(3):
                halo(p)
                p.work(500)
            conjugate_gradients(p, 5 + step * 7 % 11)
            if step % 10 == 0:
                p.call("Gather")


def stages_and_a_solver_of_fixed_length(p):
    for _ in range(12):
        with p.step():
            for _ in range(3):
                halo(p)
                p.work(500)
            conjugate_gradients(p, 10)


def solver_that_settles(p):
    for step in range(30):
        with p.step():
            p.call("Allreduce")
            conjugate_gradients(p, max(20 - 3 * step, 8) + (step % 7 == 3))


def solver_with_nothing_else(p):
    for step in range(15):
        with p.step():
            p.work(4000)
            conjugate_gradients(p, 6 + step * 5 % 7)


def newton_round_a_solver(p):
    for step in range(12):
        with p.step():
            p.call("Sendrecv")
            for iteration in range(2 + step % 3 + step // 7):
                p.call("Allreduce")
                conjugate_gradients(p, 4 + (step + 3 * iteration) % 5)


def work_before_the_exchange(p):
    p.work(30_000)
    p.call("Bcast")
    for _ in range(20):
        with p.step():
            p.work(1000)
            halo(p)
    p.work(40)
    p.call("Reduce")
    p.work(9000)


def work_after_the_exchange(p):
    p.work(30_000)
    for _ in range(20):
        with p.step():
            halo(p)
            p.work(1000)
    p.call("Reduce")


def rebuilds_in_place_of_the_halo(p):
    for step in range(1, 111):
        with p.step():
            rebuild(p) if step % 20 == 0 else halo(p)
            p.work(1000)
            p.call("Sendrecv", peer=0)
            if step % 50 == 0:
                dot(p)


def rebuilds_when_needed(p):
    for step in range(100):
        with p.step():
            p.call("Allreduce")
            rebuild(p) if step in (7, 18, 26, 39, 47, 58, 71, 80, 88, 99) else halo(p)
            p.work(1000)
            p.call("Sendrecv", peer=0)


def residual_every_fifth_step(p):
    for step in range(1, 101):
        with p.step():
            halo(p)
            p.work(1000)
            if step % 5 == 0:
                dot(p)


def output_every_other_step(p):
    for step in range(1, 41):
        with p.step():
            halo(p)
            p.work(1000)
            if step % 2 == 0:
                p.call("Gather")


def checkpoints_that_take_most_of_the_run(p):
    for step in range(1, 51):
        with p.step():
            p.work(1000)
            halo(p)
            for _ in range(40 * (step % 10 == 0)):
                p.call("File_write", took=2000)


def four_stages(p):
    for _ in range(25):
        with p.step():
            p.call("Allreduce")
            for _ in range(4):
                halo(p)
                p.work(1000)


def each_neighbour_in_turn(p):
    for _ in range(10):
        with p.step():
            for neighbour in range(26):
                p.call("Sendrecv", peer=neighbour)
                p.work(100)


def multigrid_levels(p):
    for _ in range(10):
        with p.step():
            for level in (0, 1, 2, 3, 4, 3, 2, 1):
                p.call("Sendrecv", size=4096 >> level)
                p.work(100)


def pipelined_chunks(p):
    for _ in range(8):
        with p.step():
            for _ in range(50):
                p.work(100)
                p.call("Isend")
            p.call("Waitall")


def wavefronts(p):
    for _ in range(6):
        with p.step():
            for _ in range(20):
                p.call("Recv")
                p.work(100)
                p.call("Send")
            for _ in range(20):
                p.call("Recv")
                p.work(100)
                p.call("Send")


def polls_between_chunks(p):
    for step in range(10):
        with p.step():
            p.call("Irecv")
            p.call("Isend")
            for _ in range(3 + step % 4):
                p.work(200)
                p.call("Test", empty=True)
            p.call("Test")


def set_up_with_the_steps_own_call(p):
    for _ in range(500):
        p.work(20)
        dot(p)
    for _ in range(20):
        with p.step():
            halo(p)
            p.work(1000)
            dot(p)


def forces_computed_once_in_set_up(p):
    halo(p)
    p.call("Barrier")
    for _ in range(20):
        with p.step():
            p.work(1000)
            halo(p)


def set_up_that_outlasts_the_steps(p):
    read_input(p, took=100)
    for _ in range(20):
        with p.step():
            halo(p)
            p.work(1000)


def recorded_in_two_windows(p):
    def advance(steps):
        for _ in range(steps):
            with p.step():
                p.work(1000)
                halo(p)

    for _ in range(2):
        with p.paused():
            advance(100)
        advance(5)


def solver_that_changes_its_method(p):
    def smooth_ppcg():
        for _ in range(10):
            halo(p)
            p.work(100)

    for step in range(10):
        with p.step():
            p.call("Allreduce")
            halo(p)
            for iteration in range(7 if step else 30):
                if iteration < (1 if step else 24):
                    dot(p)
                    p.work(100)
                    dot(p)
                else:
                    dot(p)
                    smooth_ppcg()
                    dot(p)
                halo(p)
            halo(p)


def planning_that_outlasts_the_steps(p):
    def make_plan():
        for _ in range(40):
            p.work(2000)
            halo(p)

    make_plan()
    for _ in range(40):
        with p.step():
            p.work(1000)
            halo(p)


def check_that_begins_late(p):
    def cg():
        for iteration in range(100):
            with p.step():
                conjugate_gradients(p, 1)
                if iteration in (60, 62, 71, 73, 76, 87, 89, 99):
                    dot(p)

    cg()


def hundreds_of_messages_in_a_row(p):
    for _ in range(10):
        with p.step():
            p.work(5000)
            for _ in range(300):
                p.call("Send", peer=1)


SHAPES = [
    hundreds_of_messages_in_a_row,
    stages_and_a_solver,
    stages_and_a_solver_of_fixed_length,
    solver_that_settles,
    solver_with_nothing_else,
    newton_round_a_solver,
    work_before_the_exchange,
    work_after_the_exchange,
    rebuilds_in_place_of_the_halo,
    rebuilds_when_needed,
    residual_every_fifth_step,
    output_every_other_step,
    checkpoints_that_take_most_of_the_run,
    four_stages,
    each_neighbour_in_turn,
    multigrid_levels,
    pipelined_chunks,
    wavefronts,
    polls_between_chunks,
    set_up_with_the_steps_own_call,
    forces_computed_once_in_set_up,
    set_up_that_outlasts_the_steps,
    recorded_in_two_windows,
]

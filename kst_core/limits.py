"""The sizes past which input is refused."""

ID_LENGTH = 512
RECORD_BYTES = 256 * 1024
COURSES = 2**16  # under one prefix
SKILLS = 20_000
SKILL_ID_BYTES = 450_000  # all together: a convergence record names each at most twice, in 1 MB
ITEMS = 500_000
SKILLS_PER_ITEM = 64
STATES = 1_000_000
QUESTIONS = 10_000
COURSE_FILE_BYTES = 256 * 1024 * 1024

# These count everything that a course has ever had, because stored numbers are never reused.
VARIABLES_EVER = 2**16 - 1
ITEMS_EVER = 2**20

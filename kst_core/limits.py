"""The sizes past which input is refused."""

ID_LENGTH = 512
RECORD_BYTES = 256 * 1024
RELAY_BYTES = 960_000  # a merge moves a learner's events in one record: about 20,000 of them
COURSES = 2**16  # under one prefix
SKILLS = 20_000
SKILL_ID_BYTES = 450_000  # all together: a convergence record names each at most twice, in 1 MB
ITEMS = 500_000
REFITTED_ITEMS = 100_000  # past this, a refit would not fit in memory beside its worker
SKILLS_PER_ITEM = 64
TAGS_PER_ITEM = 1000
ALIASES = 100  # of a course, or of one item
FILTER_TAGS = 100  # required, and as many excluded
CLASSES = 100  # that one learner is in, in one course
CLASS_SIZE = 5000  # for a read
WORKSHEET = 50  # items
ARMS = 16
STATEMENTS = 5000  # in one request
STATES = 1_000_000
QUESTIONS = 10_000
COURSE_FILE_BYTES = 256 * 1024 * 1024

# These count everything that a course has ever had, because stored numbers are never reused.
VARIABLES_EVER = 2**16 - 1
ITEMS_EVER = 2**20

"""What kind of file a path is. No other module decides this."""

from posixpath import basename

from githarness.text import PROBE_BYTES, pattern, wide_encoding

_VENDORED = r"(^|/)(_?vendor(ed)?|third[_-]?party|node_modules|bower_components|site-packages)/"
_BUILT = r"(^|/)(dist|_*generated_*)/|[.-](min|bundle|generated|pb|pb\.gw)\.\w+$|_pb2(_grpc)?\.pyi?$"
# Generated files are left out of the review, so a passing mention of generated code must not count.
_GENERATED_MARK = (
    r"(?im)^\W*(this (file|code) (is|was) )?(code |automatically |auto-?)?"
    r"(@generated\b|generated\b.*do not (edit|modify))"
)
_HEADER_BYTES = 1000
_MINIFIABLE = (".js", ".mjs", ".cjs", ".css", ".json", ".svg", ".map")
_MINIFIED_LINE_BYTES = 500
_POINTER = (
    r"version https?://(git-lfs|hawser)\S+\r?\n((ext-\d-\w+|oid) sha256:[0-9a-f]{64}\r?\n)+size \d+\s*"
    r"|(/|(\.\./)*\.git/)annex/objects/\S+\s*"
)
_MEDIA = (
    r"(?i)\.(a?png|jpe?g|gif|webp|avif|heic|bmp|ico|icns|tiff?|tga|exr|hdr|psd|pdf|mp[34]|m4[av]|wav|flac|og[gv]"
    r"|mov|avi|mkv|webm|woff2?|[ot]tf|eot|fbx|glb)\Z"
)
_LOCK_FILE = (
    r".*\.(lock|lockb|lockfile)|.*[-.]lock\.(json|ya?ml|hcl)|npm-shrinkwrap\.json|go\.(work\.)?sum"
    r"|Package\.resolved|pylock(\..+)?\.toml"
)
# A package such as `tokio-test/src/` is a library for writing tests, and so is product code.
_TEST_FOLDER = (
    r"(^|/)(?!\w+[_-]test/src/)(\w+[_-])?(tests?|specs?|__tests?__|e2e|testing|test_?utils?|test[A-Z]\w*)/"
)
_TEST_NAME = (
    r"(^|/)(test_[^/]*|conftest\.py|tests?\.\w+|(?i:test[_-]?(util|helper)s?)\.\w+|test-[^/]*\.[cm]?[jt]sx?)$"
    r"|[._-](test|spec|unittest)\.\w+$|_tests\.(py|rs)$|\.cy\.[cm]?[jt]sx?$|(Tests?|TestCase|[a-z\d]IT)\.java$"
)
_FIXTURE = r"(^|/)((\w+[_-])?(testdata|fixtures)|__fixtures__)/"
_EXAMPLE = r"(^|/)(\w+[_-])?(examples?|samples?|docs?|benche?s|benchmarks?)/"
_PIPELINE = (
    r"(\.(github|gitea|forgejo)/(workflows|actions/.+)/[^/]+"
    r"|\.(gitlab|circleci|azure-pipelines)/(ci/|config|[^/]+(?=\.y)).*"
    r"|\.gitlab-ci|\.travis|\.?azure-pipelines[^/]*|\.pre-commit-config)\.ya?ml|Jenkinsfile[^/]*"
)
_CI_FILE = (
    r"(?i)^\.((github|gitea|forgejo)/(workflows|actions)"
    r"|circleci|buildkite|ci|gitlab|azure-pipelines|husky|githooks)(/|\Z)"
    r"|(^|/)((\.gitlab-ci|\.travis|\.drone|\.pre-commit-config|bitbucket-pipelines|\.?azure-pipelines[^/]*"
    r"|[^/]*lefthook[^/]*)\.ya?ml|jenkinsfile[^/]*)(/|\Z)"
)
_PROSE = (".md", ".mdx", ".rst", ".adoc", "CHANGES", "CHANGELOG", "README", "LICENSE", "NEWS", "AUTHORS")
_SOURCE = (
    r"\.(?:pyi?|[cm]?[jt]sx?|go|rs|java|kts?|scala|rb|php|cs|swift|c|cc|cpp|h|hpp|m|dart|exs?|lua"
    r"|vue|svelte)\Z"
)
_SECRET_NAME = (
    r"\.env.*|.*\.env|id_(?:rsa|dsa|ecdsa|ed25519)(?!.*\.pub\Z).*|ssh_host_\w+_key|_netrc|(?:.*\.)?kubeconfig(?:\.ya?ml)?"
    r"|\.(?:netrc|npmrc|pypirc|pgpass|htpasswd|git-credentials|dockercfg|s3cfg|boto|vault-token|my\.cnf|dev\.vars)"
    r"|.*\.(?:pem|key|p8|p12|pfx|pkcs12|jks|keystore|ppk|kdbx|keytab|ovpn|tfvars(?:\.json)?|tfstate(?:\..*)?)"
    r"|(?:.*[._-])?(?:credentials|secrets)\.(?:json|ya?ml|toml|ini|xml|csv|properties|cfg|conf|txt)|\.?credentials"
    r"|\.secrets?|(?:client_secret|service[-_]?account).*\.json"
)
_SECRET_PATH = r"(?:\A|/)(?:\.kube/config|\.docker/config\.json|\.aws/config|\.config/gh/hosts\.yml)\Z"
_SAMPLE_WORD = (
    r"(?:\A|[/._-])(?:tests?|testing|test(?:data|certs?|keys?|utils?|suite|cases?)|unittests?|conftest|specs?|e2e"
    r"|fixtures?|mocks?|examples?|samples?|demos?|dummy(?:server)?|snapshots?|cassettes)(?:\Z|[/._-])"
)


def is_vendored(path: str) -> bool:
    return bool(pattern(_VENDORED).search(path))


def is_vendored_or_built(path: str) -> bool:
    """Whether the path alone says that the project's authors did not write the file."""
    return is_vendored(path) or bool(pattern(_BUILT).search(path))


def is_binary(path: str, data: bytes) -> bool:
    """The first `PROBE_BYTES` of a file are enough to tell."""
    start = data[:PROBE_BYTES]
    # A stray NUL in a string or comment must not hide source code from review.
    strays = min(4, len(start) // 10) if is_source_code(path) else 0
    return start.count(0) > strays and not wide_encoding(data)


def may_be_code(path: str, start: bytes) -> bool:
    """Whether a binary file is named as code, starts as a script, or is mostly text."""
    text_bytes = sum(32 <= byte < 127 or byte in b"\t\n\r" for byte in start)
    is_mostly_text = 5 * text_bytes > 4 * len(start) and not is_media(path)
    return is_source_code(path) or start.startswith(b"#!") or is_mostly_text


def is_media(path: str) -> bool:
    """Whether the name is that of an image, a sound, a video, a font or the like."""
    return bool(pattern(_MEDIA).search(path))


def is_pointer(data: bytes) -> bool:
    """Whether this is all that git holds of a file kept by Git LFS or git-annex."""
    return bool(pattern(_POINTER).fullmatch(data.decode(errors="replace")))


def is_generated(data: bytes) -> bool:
    """Whether the file's header says that a program wrote it."""
    return bool(pattern(_GENERATED_MARK).search(data[:_HEADER_BYTES].decode(errors="replace")))


def is_minified(path: str, data: bytes) -> bool:
    """Whether most lines are too long to read. A name such as `auth.min.js` proves nothing."""
    if not path.endswith(_MINIFIABLE):
        return False
    lines = data.splitlines()
    # A licence header may precede minified code, and ordinary code may embed one long value.
    code = [line for line in lines if line.strip() and not line.lstrip().startswith((b"/", b"*"))] or lines
    return 2 * sum(len(line) > _MINIFIED_LINE_BYTES for line in code) > len(code)


def is_lock_file(path: str) -> bool:
    return bool(pattern(_LOCK_FILE).fullmatch(basename(path)))


def is_test(path: str) -> bool:
    """Whether the whole file is tests, their helpers or their data."""
    return any(pattern(rule).search(path) for rule in (_TEST_FOLDER, _TEST_NAME, _FIXTURE))


def is_fixture(path: str) -> bool:
    """Whether the file is data for tests, even if it looks like code or configuration."""
    return bool(pattern(_FIXTURE).search(path))


def is_test_or_example(path: str) -> bool:
    return is_test(path) or (bool(pattern(_EXAMPLE).search(path)) and "src/main/" not in path)


def is_ci_file(path: str) -> bool:
    """Whether a CI service or a manager of git hooks reads or runs the file."""
    return bool(pattern(_CI_FILE).search(path))


def is_pipeline(path: str) -> bool:
    """Whether it is one of the CI files that list the project's jobs or hooks in a format known here."""
    return bool(pattern(_PIPELINE).fullmatch(path))


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def is_prose(path: str) -> bool:
    return path.endswith(_PROSE)


def is_secret_file(path: str) -> bool:
    """Whether the file exists to hold credentials, and so is never sent to a model."""
    lowered = path.replace("\\", "/").lower()
    name = lowered.rpartition("/")[2]
    if is_source_code(name) and not name.startswith(".env"):
        return False
    return bool(pattern(_SECRET_NAME).fullmatch(name) or pattern(_SECRET_PATH).search(lowered))


def is_source_code(path: str) -> bool:
    return bool(pattern(_SOURCE).search(path.lower()))


def is_sample(path: str) -> bool:
    """Tests, fixtures and examples, where projects keep keys made for the purpose."""
    # Java packages such as com/example/demo hold production code.
    path = pattern(r"(?:\A|/)src/main/.*/").sub("/", path)
    return is_test(path) or bool(
        pattern(_SAMPLE_WORD).search(path.lower()) or pattern(r"[a-z.](?:Tests?|Spec)[./]").search(path)
    )

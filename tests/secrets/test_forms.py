"""Credentials and their look-alikes as people write them. `§` stands for the value."""

import base64
import json
import uuid

import pytest

from githarness.secrets import MASK, find_secrets, mask
from tests.support import credentials as fake

RANDOM = fake.random_text(32)
HEX = fake.random_text(40, 0, fake.HEX)
UUID = str(uuid.UUID(fake.random_text(32, 0, fake.HEX)))
GOOGLE = fake.vendor_tokens()["Google API key"]


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def short_id(case):
    return case[:30]


TOKEN_FORMS = [
    ("a.go", 'var apiToken string = "§"'),
    ("a.go", 'var jwtSecret = []byte("§")'),
    ("a.go", 'flag.String("api-key", "§", "the key")'),
    ("a.go", 'req.Header.Set("X-Api-Key", "§")'),
    ("a.go", 'cfg := Config{\n\tClientID: "shop",\n\tClientSecret: "§",\n}'),
    ("A.cs", 'public string ApiKey { get; set; } = "§";'),
    ("A.cs", 'public static string ApiKey => "§";'),
    ("A.cs", 'var key = config["Stripe:SecretKey"] ?? "§";'),
    ("A.cs", 'var credential = new AzureKeyCredential("§");'),
    ("A.java", 'private static final String API_KEY =\n        "§";'),
    ("A.java", 'String token = Optional.ofNullable(System.getenv("TOKEN"))\n    .orElse("§");'),
    ("A.java", '@Value("${jwt.secret:§}")'),
    ("A.java", 'Client.builder().region("eu").apiKey("§").build();'),
    ("A.kt", 'private val apiKey: String by lazy { "§" }'),
    ("A.kt", 'val token = System.getenv("TOKEN") ?: "§"'),
    ("A.scala", 'val apiKey: Option[String] = Some("§")'),
    ("A.swift", 'static let clientSecret: String = "§"'),
    ("A.m", 'static NSString *const kApiKey = @"§";'),
    ("A.vb", 'Dim apiKey As String = "§"'),
    ("a.dart", "const apiKey = String.fromEnvironment('API_KEY', defaultValue: '§');"),
    ("a.rs", 'static API_KEY: &\'static str = "§";'),
    ("a.rs", 'let token = env::var("TOKEN").unwrap_or_else(|_| "§".to_string());'),
    ("a.c", 'static const char api_key[33] = "§";'),
    ("a.cpp", 'const std::string kApiToken{"§"};'),
    ("a.rb", "config.api_key ||= '§'"),
    ("a.rb", "value = ENV.fetch('API_KEY') { '§' }"),
    ("a.rb", "set :session_secret, '§'"),
    ("a.R", 'api_key <- "§"'),
    ("a.php", '$apiToken .= "§";'),
    ("a.php", "define( 'SECURE_AUTH_KEY',   '§' );"),
    ("a.php", "'secret' => env('MAILGUN_SECRET', '§'),"),
    ("a.pl", "my $api_key = '§';"),
    ("a.exs", 'config :shop, secret_key_base: "§"'),
    ("a.ex", '  @api_key "§"'),
    ("a.clj", '(def api-key "§")'),
    ("a.erl", '{api_key, "§"}.'),
    ("a.hs", 'apiKey :: Text\napiKey = "§"'),
    ("a.lua", 'local token = os.getenv("TOKEN") or "§"'),
    ("a.py", 'api_key: SecretStr = SecretStr("§")'),
    ("a.py", 'api_key: str = Field(\n    description="For the shop",\n    default="§",\n)'),
    ("a.py", 'parser.add_argument("--api-key", type=str, default="§")'),
    ("a.py", 'SECRET_KEY = os.environ.get(\n    "DJANGO_SECRET_KEY",\n    "§",\n)'),
    ("a.py", 'def fetch(city, api_key: str | None = "§"):'),
    ("a.py", 'API_KEYS = [\n    "§",\n]'),
    ("a.py", 'API_KEY_WEATHER = "§"'),
    ("a.py", 'weather_key = "§"'),
    ("a.py", 'SECRET = \\\n    "§"'),
    ("a.py", 'headers = {"Authorization": "Token §"}'),
    ("a.ts", "const apiKey: Readonly<string> = `§`;"),
    ("a.js", 'const { API_TOKEN = "§" } = process.env;'),
    ("a.js", 'const secret =\n  process.env.JWT_SECRET ||\n  "§";'),
    ("a.ps1", '$env:API_TOKEN = "§"'),
    ("a.bat", "set API_TOKEN=§"),
    ("a.bat", 'set "API_TOKEN=§"'),
    ("a.fish", "set -gx API_TOKEN §"),
    ("a.sh", ': "${API_TOKEN:=§}"'),
    ("a.sh", 'TOKEN="${TOKEN:-§}"'),
    ("a.sh", 'curl -H "X-Api-Key: §" https://corp.io'),
    ("a.sh", "vault login --token §"),
    ("a.sh", "mvn sonar:sonar -Dsonar.token=§"),
    ("a.sh", "aws configure set aws_session_token §"),
    ("Makefile", "API_TOKEN ::= §"),
    ("Makefile", "API_TOKEN ?= §"),
    ("CMakeLists.txt", 'set(API_TOKEN "§")'),
    ("Dockerfile", "ARG NPM_TOKEN=§"),
    ("build.gradle", 'buildConfigField "String", "API_KEY", "\\"§\\""'),
    (".npmrc", "//registry.corp.io/:_authToken=§"),
    ("a.service", 'Environment="API_TOKEN=§"'),
    ("nginx.conf", 'proxy_set_header X-Api-Key "§";'),
    ("a.ini", "[shop]\napi_key = §"),
    ("a.toml", '[api_key]\nvalue = "§"'),
    ("main.tf", 'variable "api_token" {\n  type = string\n  description = "For CI"\n  default = "§"\n}'),
    (
        "main.tf",
        'resource "aws_ssm_parameter" "a" {\n  name  = "/shop/api_key"\n  type  = "String"\n  value = "§"\n}',
    ),
    ("main.bicep", "@secure()\nparam apiKey string = '§'"),
    ("a.yaml", "api_key: >-\n  §\nother: 1"),
    ("a.yaml", "api_key:\n  §"),
    ("a.yaml", "api_key: &key §"),
    ("a.yaml", "api_keys:\n  - §"),
    ("a.yaml", "  ApiToken:\n    Type: String\n    NoEcho: true\n    Default: §"),
    ("a.yaml", "env:\n  - value: §\n    name: API_TOKEN\n  - value: other\n    name: MODE"),
    ("a.yaml", "env:\n  - {name: API_TOKEN, value: §}"),
    ("compose.yaml", "environment:\n  - API_TOKEN=§"),
    ("a.json", '{\n  "name": "API_TOKEN",\n  "type": "PLAINTEXT",\n  "value": "§"\n}'),
    ("a.json", '[{"ParameterKey": "ApiKey", "ParameterValue": "§"}]'),
    ("a.json", '{"apiKey": {\n  "value": "§"\n}}'),
    ("a.json", '{"body": "{\\"client_secret\\": \\"§\\"}"}'),
    ("strings.xml", '<string name="client_secret" translatable="false">§</string>'),
    ("a.xml", '<meta-data\n  android:name="com.shop.API_KEY"\n  android:value="§" />'),
    ("a.xml", "<apiToken>\n    §\n</apiToken>"),
    ("a.xml", "<apiToken><![CDATA[§]]></apiToken>"),
    ("a.xml", "<property>\n  <name>fs.secret.key</name>\n  <value>§</value>\n</property>"),
    ("web.config", '<add key="ApiKey" value="§" />'),
    ("App.config", '<setting name="ApiKey" serializeAs="String">\n  <value>§</value>\n</setting>'),
    ("Info.plist", "<key>ClientSecret</key>\n<string>§</string>"),
    ("a.sh", "ngrok config add-authtoken §"),
    ("a.py", 'cipher = Fernet(b"§")'),
    ("a.js", 'jwt.sign(claims, "§", options)'),
    ("a.py", 'get("https://corp.io/v1?city=Oslo&key=§")'),
    ("appsettings.json", '{"Jwt": {\n  "Key": "§"\n}}'),
    ("a.sql", "DECLARE @ApiKey NVARCHAR(100) = N'§';"),
    ("A.swift", 'request.addValue("§", forHTTPHeaderField: "X-Auth-Token")'),
    ("A.m", '[defaults setObject:@"§" forKey:@"apiKey"];'),
    ("a.go", 'region, apiKey := "eu", "§"'),
    ("a.py", 'AZURE_PAT = "§"'),
    ("a.py", 'API_HASH = "§"'),
    ("a.py", 'co = cohere.Client("§")'),
    ("A.cs", 'var mail = new PostmarkClient("§");'),
    ("a.sh", "nuget push shop.nupkg -k § -s corp"),
    ("a.sh", "curl -u §: https://corp.io"),
    ("a.sh", "snyk auth §"),
    ("a.sh", "gh secret set DEPLOY --body §"),
    ("keys.csv", "service,api_key,owner\nshop,§,ann"),
]
COMPARISONS = [
    'if (\n    request.form["password"].strip()\n    == "§"\n):',
    'if (\n    "§"\n    != request.form["password"]\n):',
    'if (form.getPassword()\n        .equals("§")) {',
    'compare_digest(\n    "§",\n    form.password,\n)',
    'compare_digest(\n    form.password,\n    "§",\n)',
    '"§" ===\n  request.body.password',
    'if "§" == password:',
    'if ("§" === req.body.password) {',
    "if ('§' != $user->password) {",
    'if (pw ~= "§") then',
    "WHERE password <> '§'",
    "if ($password eq '§') {",
    "if ('§' eq $password) {",
    'if ($password -ne "§") {',
    'if [ "$PASSWORD" = "§" ]; then',
    'if [ "§" = "$PASSWORD" ]; then',
    'if [[ "${PASSWORD}" != "§" ]]; then',
    'if ("§".equals(password)) {',
    'if ("§".equals(user.getPassword())) {',
    'if (user.getPassword().equals("§")) {',
    'if (password.equals("§")) {',
    'if (Objects.equals("§", password)) {',
    'if (strcmp("§", password) == 0) {',
    'if (!strncmp(user->password, "§", 8)) {',
    'if secrets.compare_digest(b"§", form.password.encode()):',
    'if secrets.compare_digest(form.password.encode(), b"§"):',
    "if (hash_equals('§', $_POST['password'])) {",
    'if subtle.ConstantTimeCompare([]byte("§"), []byte(password)) == 1 {',
    'if "§" == request.form["password"]:',
    'if "§" == request.form.get("password"):',
    "if '§' == params[:password]",
    'if password.strip() == "§":',
    'if password in ("§", "x"):',
    'if password is "§":',
    'self.assertEqual(user.password, "§")',
    'assertEquals("§", user.getPassword());',
    'expect(user.password).toBe("§")',
    'if user == "bob" and "§" == password:',
    'if password not in ["x", "§"]:',
]
PASSWORD_FORMS = [
    *(("login.py", comparison) for comparison in COMPARISONS),
    ("Db.java", 'DriverManager.getConnection("jdbc:mysql://db.corp.net/shop", "shop", "§");'),
    ("Db.java", 'DriverManager.getConnection(\n    url,\n    user,\n    "§");'),
    ("Db.java", 'new PasswordAuthentication("shop", "§".toCharArray());'),
    ("Db.java", 'keyStore.load(in, password("§"));'),
    ("db.php", 'new PDO("mysql:host=db.corp.net;dbname=shop", "shop", "§");'),
    ("db.php", "mysqli_connect('db.corp.net', 'shop', '§', 'shop');"),
    ("Mail.cs", 'smtp.Credentials = new NetworkCredential("shop", "§");'),
    ("Db.cs", 'new SqlConnection("Server=db.corp.net; User Id=shop; Password=§;");'),
    ("db.py", 'connect("host=db.corp.net user=shop password=§ dbname=shop")'),
    ("db.py", 'connect("DRIVER={SQL Server};UID=shop;PWD=§")'),
    ("a.py", 'requests.get(url, auth=("shop", "§"))'),
    ("a.py", 'server.login("shop@corp.net", "§")'),
    ("a.py", 'HTTPBasicAuth("shop", "§")'),
    ("a.go", 'sql.Open("mysql", "shop:§@tcp(db.corp.net:3306)/shop")'),
    ("a.go", 'smtp.PlainAuth("", "shop", "§", "mail.corp.net")'),
    ("a.js", "new Sequelize('shop', 'shop', '§', options);"),
    ("a.js", 'const url = "redis://:§@cache.corp.net:6379";'),
    ("a.ino", 'const char* password = "§";'),
    ("a.ps1", '$p = ConvertTo-SecureString "§" -AsPlainText -Force'),
    ("a.ps1", "ConvertTo-SecureString -String '§' -AsPlainText"),
    ("a.sql", "CREATE LOGIN shop WITH PASSWORD = N'§';"),
    ("a.sql", "CREATE ROLE shop LOGIN ENCRYPTED PASSWORD '§';"),
    ("a.sql", "CREATE USER 'shop'@'%' IDENTIFIED WITH mysql_native_password BY '§';"),
    ("a.sql", "INSERT INTO users (name, password, age) VALUES ('ann', '§', 3);"),
    ("redis.conf", "requirepass §"),
    ("redis.conf", "masterauth §"),
    ("build.gradle", "release {\n    storePassword '§'\n}"),
    ("tomcat-users.xml", '<user username="shop" password="§" roles="admin"/>'),
    ("a.properties", "db.password=§"),
    ("a.yaml", "ansible_become_pass: §"),
    (".netrc", "machine corp.net login shop password §"),
    (".pgpass", "db.corp.net:5432:shop:shop:§"),
    ("a.sh", "mysqldump -h db -u shop -p'§' shop"),
    ("a.sh", "sshpass -p '§' ssh shop@corp.net"),
    ("a.sh", "docker login corp.net \\\n  -u shop \\\n  -p '§'"),
    ("a.sh", "echo '§' | docker login -u shop --password-stdin"),
    ("a.sh", "redis-cli -h cache -a '§' ping"),
    ("a.sh", "sqlcmd -S db -U sa -P '§'"),
    ("a.sh", "keytool -list -storepass '§'"),
    ("a.sh", "openssl pkcs12 -export -passout pass:§"),
    ("a.sh", "PGPASSWORD='§' psql -h db"),
    ("a.sh", "htpasswd -bc users shop '§'"),
    ("a.bat", "net use Z: \\\\files\\shop /user:shop §"),
    ("a.bat", "signtool sign /f shop.pfx /p § shop.exe"),
    ("a.bat", "plink -pw § shop@corp.net"),
    ("a.sh", "openssl enc -d -k '§' -in backup"),
    ("a.sh", "security unlock-keychain -p '§' ci.keychain"),
    ("a.sh", "wpa_passphrase Shop '§'"),
    ("a.ini", "[db]\npassword = §"),
    ("a.py", 'USER, PASSWORD = "shop", "§"'),
    ("a.py", 'senha = "§"'),
    ("a.php", '$clave = "§";'),
    ("a.py", 'os.getenv("DB_PASSWORD", "§")'),
    ("a.py", 'FTP("files.corp.net", "shop", "§")'),
    ("a.py", 'create_superuser("ann", "ann@corp.net", "§")'),
    ("a.py", 'browser.find_element(By.ID, "password").send_keys("§")'),
    ("a.js", "await page.fill('#password', '§');"),
    ("a.rs", 'request.basic_auth("shop", Some("§"))'),
    ("A.java", 'store.load(in, "§".toCharArray());'),
    ("A.java", 'if ("§".equals(password)) {'),
    ("a.xml", "<Password><Value>§</Value></Password>"),
    ("a.sql", "SET PASSWORD FOR 'shop'@'%' = '§';"),
    ("haproxy.cfg", "  stats auth shop:§"),
    ("switch.cfg", "snmp-server community § RO"),
    ("sasl_passwd", "[mail.corp.net]:587 shop@corp.net:§"),
    # Secrets that people make up as they do passwords.
    ("a.js", "jwt.verify(token, '§')"),
    ("a.js", "app.use(session({ secret: '§' }))"),
    ("a.js", "createHmac('sha256', '§')"),
    ("a.go", 'token.SignedString([]byte("§"))'),
    ("a.py", 'app.secret_key = "§"'),
    ("a.yaml", "jwt:\n  secret: §"),
]


def assert_stopped_and_masked(path, template, value):
    text = template.replace("§", value) + "\n"
    for saved in (text, text.replace("\n", "\r\n")):
        assert [secret.value for secret in find_secrets(saved, path)] == [value]
        assert mask(saved) == saved.replace(value, MASK)


@pytest.mark.parametrize(("path", "template"), TOKEN_FORMS, ids=short_id)
def test_a_token_is_paired_with_its_name(path, template):
    for value in (RANDOM, HEX, UUID, fake.random_text(43, 2, fake.ALNUM + "+/") + "="):
        assert_stopped_and_masked(path, template, value)


@pytest.mark.parametrize(("path", "template"), PASSWORD_FORMS, ids=short_id)
def test_a_password_is_known_by_its_place(path, template):
    for value in (RANDOM, fake.strong_password(), "Harbour-Lights!82", fake.random_text(14, 3)):
        assert_stopped_and_masked(path, template, value)


@pytest.mark.parametrize(("path", "template"), PASSWORD_FORMS, ids=short_id)
def test_a_weak_password_is_only_masked(path, template):
    text = template.replace("§", "hunter22") + "\n"
    assert find_secrets(text, path) == []
    assert mask(text) == text.replace("hunter22", MASK)


@pytest.mark.parametrize(("path", "template"), PASSWORD_FORMS, ids=short_id)
def test_a_password_that_a_person_made_up_stops_a_commit(path, template):
    for value in ("Meadow47", "tulip583", "Heron19!", "sunfl0wer", "otter-maple-quartz-harbor"):
        assert_stopped_and_masked(path, template, value)


@pytest.mark.parametrize(
    "value", ["welcome2024", "postgres16", "devbox2024", "otter-maple-quartz", "Tulip123"]
)
def test_a_default_or_a_short_phrase_is_only_masked(value):
    assert find_secrets(f"password: {value}\n", "compose.yaml") == []
    assert mask(f'source.setPassword("{value}")') == f'source.setPassword("{MASK}")'


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ('Lists("§")', HEX[:32] + "-us6"),
        ("btoa('shop:§')", "Meadow47"),
        ('push("§")', "oy2" + fake.random_text(43, 1, fake.HEX + "ghjkmnpqrs")),
        (f'Twilio.init(\n  "AC{HEX[8:]}",\n  "§")', HEX[:32]),
        ('new ethers.Wallet("§")', "0x" + fake.random_text(64, 1, fake.HEX)),
        ('accounts: [\n  "§",\n]', "0x" + fake.random_text(64, 1, fake.HEX)),
        ('mnemonic = "§"', "gap ozone ribbon elbow lava fox tunnel orbit cactus wheat mango drum"),
    ],
    ids=short_id,
)
def test_a_key_is_known_by_its_shape_and_its_neighbours(template, value):
    assert value in [secret.value for secret in find_secrets(template.replace("§", value), "a.js")]
    assert value not in mask(template.replace("§", value))


@pytest.mark.parametrize("seed", range(20))
def test_keys_made_of_every_symbol(seed):
    key = fake.random_text(64, seed, fake.ALNUM + "!#$%&()*+,-./:;<=>?@[]^_`{|}~ ")
    assert_stopped_and_masked("wp-config.php", "define( 'AUTH_KEY', '§' );", key)
    assert key not in mask(f"define( 'NONCE_SALT', '{key}' );")


@pytest.mark.parametrize("template", COMPARISONS, ids=short_id)
def test_a_plain_word_that_a_password_is_compared_with_is_masked(template):
    assert mask(template.replace("§", "sunflower")) == template.replace("§", MASK)


@pytest.mark.parametrize(
    "line",
    [
        'if ("function" === typeof password) {',
        'if "table" == type(password) then',
        'if ("hidden" === password.type) {',
        'if ("newline".equals(token)) {',
        'if "password" == field and "colour" == key:',
        'if mode == "sunflower" and password == stored:',
        'assertEquals("sunflower", flowers.get(password).name);',
    ],
)
def test_a_comparison_with_something_else_stays_readable(line):
    assert mask(line) == line


def test_a_phrase_that_may_name_a_secret_or_be_one_is_only_masked():
    text = "const secret = 'otter-maple-quartz-harbor';\n"
    assert (find_secrets(text, "a.js"), mask(text)) == ([], f"const secret = '{MASK}';\n")


def test_every_value_of_a_kubernetes_secret_is_masked():
    strong, weak = encoded(f"postgres://shop:{fake.strong_password()}@db:5432/shop"), encoded("hunter2")
    text = f"kind: ConfigMap\ndata:\n  mode: production\n---\ndata:\n  url: {strong}\n  pin: {weak}\nkind: Secret\n"
    assert [secret.value for secret in find_secrets(text, "deploy.yaml")] == [strong]
    assert mask(text) == text.replace(strong, MASK).replace(weak, MASK)


@pytest.mark.parametrize("seed", range(20))
def test_both_halves_of_a_key_pair_are_masked(seed):
    assert mask(f"{fake.aws_key(seed)},{fake.aws_secret(seed)}\n") == f"{MASK},{MASK}\n"


@pytest.mark.parametrize(
    "token",
    [
        "dp.pt." + fake.random_text(43),
        "pul-" + HEX,
        "pscale_pw_" + fake.random_text(43),
        f"sgp_{HEX[:16]}_{HEX}",
        "p8e-" + RANDOM,
    ],
    ids=lambda token: token[:4],
)
@pytest.mark.parametrize("template", ['Client("§")', "<a>§</a>", "run(§, 1)", "é https://corp.io/?t=§&a=1"])
def test_a_vendors_token_needs_no_name(template, token):
    assert_stopped_and_masked("tests/client.py", template, token)


@pytest.mark.parametrize("template", ['Client("§")', "12+§", "12-    send(§)", "https://corp.io/hooks/§"])
def test_a_random_literal_is_masked_but_stops_nothing(template):
    for value in (
        RANDOM,
        fake.random_text(24, 0, fake.HEX),
        fake.random_text(20, 0, fake.HEX + "ghjkmnpqrs"),
    ):
        assert mask(template.replace("§", value)) == template.replace("§", MASK)
        assert find_secrets(template.replace("§", value), "app.py") == []


@pytest.mark.parametrize(
    "line",
    [
        f"Commit {HEX} holds it.",
        f"uses: actions/checkout@{HEX}",
        f'sha256 = "{fake.random_text(64, 0, fake.HEX)}"',
        f'"integrity": "sha512-{fake.random_text(86)}=="',
        "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, x509.ParsePKCS8PrivateKey(der)",
        "12+nghttp2_session_mem_recv2(h2, buf)",
        "func LinkSetVfVlanQosProto(link Link) error {",
        "NL80211_ATTR_SAE_PASSWORD = 0x115",
        'if key == "PWD" || key == "HOME" {',
        "hash *= 0x9e3779b97f4a7c15ULL;",
        'alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"',
        'valid = re.compile("^[A-Za-z0-9]+$")',
    ],
    ids=short_id,
)
def test_hashes_names_and_constants_stay_readable(line):
    assert mask(line + "\n") == line + "\n"


@pytest.mark.parametrize(
    "template", ["stats auth admin:§", "[mail.corp.net]:587 ann@corp.net:§", 'open("h", "§")']
)
def test_a_strong_password_is_masked_wherever_it_stands(template):
    assert mask(template.replace("§", fake.strong_password())) == template.replace("§", MASK)


def supabase_key(role):
    header, _, signature = fake.jwt().split(".")
    return (
        f"{header}.{encoded(json.dumps({'iss': 'supabase', 'role': role, 'iat': 1})).rstrip('=')}.{signature}"
    )


LOOK_ALIKES = [
    ("build.gradle", "runtimeOnly 'io.jsonwebtoken:jjwt-jackson:0.11.5'"),
    ("gradle.lockfile", "com.auth0:java-jwt:4.4.0=default"),
    ("Podfile.lock", f"  FirebaseAuth: {HEX}"),
    ("package.json", '"next-auth": "5.0.0-beta.25",\n"jsonwebtoken": "^9.0.2"'),
    ("package.json", f'"shop-auth": "github:shop/auth#{HEX}"'),
    ("go.mod", "github.com/shop/auth v0.0.0-20240112132812-db7319d0e0e3"),
    ("a.yaml", f"image: corp.io/auth:{HEX}"),
    ("a.yaml", f"checksum/secret: {fake.random_text(64, 0, fake.HEX)}"),
    ("ci.yml", f"uses: google-github-actions/auth@{HEX}"),
    ("Dockerfile", f"ENV GPG_KEY {HEX.upper()}"),
    (".gitconfig", f"signingkey = {HEX.upper()[:16]}"),
    ("a.sh", f"apt-key adv --recv-keys {HEX.upper()}"),
    ("google-services.json", f'"api_key": [{{"current_key": "{GOOGLE}"}}]'),
    ("firebase.ts", f'apiKey: "{GOOGLE}",\nauthDomain: "shop.firebaseapp.com",'),
    ("index.html", f'<script src="https://maps.googleapis.com/maps/api/js?key={GOOGLE}">'),
    ("a.ts", f'const SUPABASE_KEY = "sb_publishable_{RANDOM}";'),
    ("a.ts", f'const supabaseKey = "{supabase_key("anon")}";'),
    ("a.ts", f'const STRIPE_KEY = "pk_live_{RANDOM}";'),
    ("a.ts", f'const recaptchaSiteKey = "{RANDOM}";'),
    ("a.ts", f'const RECAPTCHA_KEY = "6Lc{fake.random_text(6)}AAAAA{fake.random_text(26)}";'),
    ("a.ts", f'Sentry.init({{ dsn: "https://{HEX[:32]}@o1.ingest.sentry.io/2" }});'),
    ("site.js", f"algolia: {{\n  appId: 'R2IYF7ETH7',\n  apiKey: '{HEX[:32]}',\n  indexName: 'shop',\n}}"),
    ("a.html", f'<script data-cf-beacon=\'{{"token": "{HEX[:32]}"}}\'>'),
    ("a.html", f'<input name="csrf_token" value="{RANDOM}">'),
    ("a.md", f"![coverage](https://codecov.io/gh/a/b/badge.svg?token={RANDOM})"),
    ("a.js", f'const USDC_TOKEN = "0x{HEX}";'),
    ("a.csproj", '<Reference Include="System, PublicKeyToken=b77a5c561934e089" />'),
    (".env", f"NEXT_PUBLIC_API_KEY={RANDOM}"),
    ("a.py", f'auth = {{"client_id": "{RANDOM}", "scope": "read"}}'),
    ("a.py", f'token = fetch(tenant="{UUID}")'),
    ("a.py", f'idempotency_key = "{UUID}"'),
    ("a.js", f'const VAPID_KEY = "B{fake.random_text(86)}"'),
    ("a.py", f'auth = Auth0("shop.auth0.com", "{RANDOM}")'),
    ("a.json", f'"image": "https://cdn.corp.io/o/a.svg?alt=media&token={UUID}"'),
    ("hashes.json", f'"src/auth": "{HEX}"'),
    ("a.py", f'KMS_KEY = "{UUID}"'),
    ("a.yaml", f"- name: API_TOKEN\n  valueFrom: {{}}\n- name: BUILD\n  value: {RANDOM}"),
    ("a.json", f'[{{"name": "API_TOKEN"}}, {{"name": "BUILD", "value": "{RANDOM}"}}]'),
    ("a.py", 'OPENROUTER_API_KEY = "sk-or-v1-VOTRE_CLE"'),
    ("a.py", 'API_KEY = "HIER_DEINEN_SCHLUESSEL_EINFUEGEN"'),
    ("a.py", 'API_KEY = "wpisz-tutaj-swoj-klucz"'),
    ("a.py", 'API_KEY = "在这里填写你的密钥1234567890abc"'),
    ("a.py", 'password = "SuaSenhaAqui2024!"'),
    ("a.py", 'password = "MotDePasse#2024"'),
    ("a.py", 'password = "YourStrong!Passw0rd"'),
    ("a.py", 'PASSWORD_RULE = "^(?=.*[A-Z])(?=.*\\d).{8,}$"'),
    ("a.py", 'secret = "projects/81723/secrets/db-k8s/versions/2"'),
    ("a.yaml", "existingSecret: shop-db-7f9c6d5b8k"),
    ("a.yaml", f"password: ENC[AES256_GCM,data:{RANDOM},iv:{RANDOM},type:str]"),
    ("a.yaml", f"password: '{{cipher}}{HEX}'"),
    ("a.yaml", f"password: !vault |\n  $ANSIBLE_VAULT;1.1;AES256\n  {HEX}"),
    ("a.yaml", f"kind: SealedSecret\nspec:\n  encryptedData:\n    password: AgB{fake.random_text(300)}"),
    (".travis.yml", f"api_key:\n  secure: {fake.random_text(170)}="),
    (".env", f'API_KEY="encrypted:{fake.random_text(90)}"'),
    ("a.properties", f"db.password=ENC({RANDOM})"),
    ("a.ldif", f"userPassword: {{SSHA}}{RANDOM}"),
    ("a.sql", f"INSERT INTO users (name, password) VALUES ('ann', '$2b$12${fake.random_text(53)}');"),
    ("de.json", '"password": "Passwort (min. 8 Zeichen)",\n"token": "Zugriffsschlüssel"'),
    ("locales/cs.yml", "password: Zapomenute2Heslo!"),
    ("a.py", 'SECRET_KEY = "wpisz-tutaj-swoj-klucz"'),
    ("a.py", 'password = "hier-eigenen-wert-eintragen"'),
    ("a.yaml", "password: injected-during-each-deploy"),
    ("a.yaml", "tlsSecret: wildcard2024"),
    ("a.py", 'password = read_secret("billing2024")'),
    ("a.py", 'columns = ["password", "address22"]'),
    ("a.py", 'types = {"password": "varchar255"}'),
    ("a.js", 'const icons = { password: "lock-outline-24" };'),
    ("a.js", 'const hints = { password: "must have eight characters" };'),
    ("a.groovy", "password = answer_given_last_time"),
    ("a.py", f'client = WebApplicationClient("{RANDOM}")'),
    ("a.js", f'const shop = await getClient("{UUID}");'),
    ("README.md", f'export API_KEY="{RANDOM}"'),
    ("docs/setup.py", f'SECRET_KEY = "{HEX}"'),
    ("a.py", f'def f():\n    """Logs in.\n\n    >>> login(token="{RANDOM}")\n    """'),
    ("a.rb", f"# For example:\n#   config.secret_key = '{HEX}'"),
]


@pytest.mark.parametrize(("path", "text"), LOOK_ALIKES, ids=short_id)
def test_look_alikes_stop_nothing(path, text):
    assert find_secrets(text + "\n", path) == []


def test_the_private_twins_of_public_keys_stop_a_commit():
    assert_stopped_and_masked("a.ts", 'createClient(url, "§")', supabase_key("service_role"))
    assert_stopped_and_masked("a.py", 'genai.configure(api_key="§")', GOOGLE)

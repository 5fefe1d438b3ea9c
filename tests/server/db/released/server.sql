BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('2');
CREATE TABLE deliveries (
	id VARCHAR NOT NULL,
	event VARCHAR NOT NULL,
	run_id VARCHAR NOT NULL,
	received_at DATETIME NOT NULL,
	PRIMARY KEY (id),
	FOREIGN KEY(run_id) REFERENCES runs (id)
);
INSERT INTO "deliveries" VALUES('4c069eae-637e-4033-b3ae-cbd6b46f4623','pull_request','7fef0d827bac4f559a20db0043ba7b65','2027-01-02 13:02:53.698191');
CREATE TABLE embeddings (
	repository VARCHAR NOT NULL,
	model VARCHAR NOT NULL,
	digest VARCHAR NOT NULL,
	vector BLOB NOT NULL, created_at DATETIME DEFAULT '1970-01-01 00:00:00' NOT NULL,
	PRIMARY KEY (repository, model, digest)
);
CREATE TABLE events (
	id INTEGER NOT NULL,
	run_id VARCHAR NOT NULL,
	time DATETIME NOT NULL,
	type VARCHAR NOT NULL,
	data JSON NOT NULL,
	PRIMARY KEY (id),
	FOREIGN KEY(run_id) REFERENCES runs (id)
);
INSERT INTO "events" VALUES(1,'7fef0d827bac4f559a20db0043ba7b65','2027-01-02 13:02:53.698778','job.queued','{}');
INSERT INTO "events" VALUES(2,'7fef0d827bac4f559a20db0043ba7b65','2027-01-02 13:02:53.704922','job.started','{"attempt": 1}');
INSERT INTO "events" VALUES(3,'7fef0d827bac4f559a20db0043ba7b65','2027-01-02 13:02:55.949000','run.started','{"version": 1, "command": "pr", "pid": 10287, "stage": "pr", "base": "87cf52571cd4d9dc23891261067cc1c932dfc693", "head": "6c9c777ed9c6aeff6b06d8ce5c6cbf6ed6c17600"}');
INSERT INTO "events" VALUES(4,'7fef0d827bac4f559a20db0043ba7b65','2027-01-02 13:02:55.961000','checks.finished','{"files": 1, "findings": 0}');
INSERT INTO "events" VALUES(5,'7fef0d827bac4f559a20db0043ba7b65','2027-01-02 13:02:55.971000','review.planned','{"pieces": 1, "reused": 0}');
INSERT INTO "events" VALUES(6,'7fef0d827bac4f559a20db0043ba7b65','2027-01-02 13:02:56.101000','model.finished','{"stage": "critique", "model": "gpt-4o at 127.0.0.1:40021", "inputTokens": 550, "outputTokens": 45, "costUsd": 0.001825, "ms": 45, "outcome": "answered"}');
INSERT INTO "events" VALUES(7,'7fef0d827bac4f559a20db0043ba7b65','2027-01-02 13:02:56.109000','model.finished','{"stage": "reflection", "model": "gpt-4o at 127.0.0.1:40021", "inputTokens": 362, "outputTokens": 21, "costUsd": 0.001115, "ms": 5, "outcome": "answered"}');
INSERT INTO "events" VALUES(8,'7fef0d827bac4f559a20db0043ba7b65','2027-01-02 13:02:56.411000','finding.reported','{"id": "d87a8235", "rule": "model", "severity": "critical", "path": "pay.py", "line": 2}');
INSERT INTO "events" VALUES(9,'7fef0d827bac4f559a20db0043ba7b65','2027-01-02 13:02:56.412000','run.finished','{"status": "FAILED", "reasons": ["critical-finding"], "findings": 1, "files": {"reviewed": 1}, "ms": 463, "calls": 2, "inputTokens": 912, "outputTokens": 66, "costUsd": 0.00294}');
INSERT INTO "events" VALUES(10,'61d9d9bfb96d471b9eca2ea884c5de04','2027-01-02 13:02:56.719052','job.queued','{}');
INSERT INTO "events" VALUES(11,'61d9d9bfb96d471b9eca2ea884c5de04','2027-01-02 13:02:56.722224','job.started','{"attempt": 1}');
INSERT INTO "events" VALUES(12,'61d9d9bfb96d471b9eca2ea884c5de04','2027-01-02 13:02:57.225000','run.started','{"version": 1, "command": "review", "pid": 10353, "stage": "pr", "base": "87cf52571cd4d9dc23891261067cc1c932dfc693", "head": "5a1817568dfe4da00c0aed8f14d8bb43b81bf481"}');
INSERT INTO "events" VALUES(13,'61d9d9bfb96d471b9eca2ea884c5de04','2027-01-02 13:02:57.232000','checks.finished','{"files": 1, "findings": 0}');
INSERT INTO "events" VALUES(14,'61d9d9bfb96d471b9eca2ea884c5de04','2027-01-02 13:02:57.236000','review.planned','{"pieces": 1, "reused": 0}');
INSERT INTO "events" VALUES(15,'61d9d9bfb96d471b9eca2ea884c5de04','2027-01-02 13:02:57.313000','model.finished','{"stage": "critique", "model": "gpt-4o at 127.0.0.1:40021", "inputTokens": 550, "outputTokens": 45, "costUsd": 0.001825, "ms": 46, "outcome": "answered"}');
INSERT INTO "events" VALUES(16,'61d9d9bfb96d471b9eca2ea884c5de04','2027-01-02 13:02:57.320000','model.finished','{"stage": "reflection", "model": "gpt-4o at 127.0.0.1:40021", "inputTokens": 362, "outputTokens": 21, "costUsd": 0.001115, "ms": 5, "outcome": "answered"}');
INSERT INTO "events" VALUES(17,'61d9d9bfb96d471b9eca2ea884c5de04','2027-01-02 13:02:57.322000','finding.reported','{"id": "d87a8235", "rule": "model", "severity": "critical", "path": "pay.py", "line": 2}');
INSERT INTO "events" VALUES(18,'61d9d9bfb96d471b9eca2ea884c5de04','2027-01-02 13:02:57.322000','run.finished','{"status": "FAILED", "reasons": ["critical-finding"], "findings": 1, "files": {"reviewed": 1}, "ms": 98, "calls": 2, "inputTokens": 912, "outputTokens": 66, "costUsd": 0.00294}');
INSERT INTO "events" VALUES(19,'947b1808ed5147e1aebccb756c8ba664','2027-01-02 13:02:57.343053','job.queued','{}');
INSERT INTO "events" VALUES(20,'947b1808ed5147e1aebccb756c8ba664','2027-01-02 13:02:57.347737','job.started','{"attempt": 1}');
INSERT INTO "events" VALUES(21,'947b1808ed5147e1aebccb756c8ba664','2027-01-02 13:02:57.844000','run.started','{"version": 1, "command": "run", "pid": 10409, "stage": "commit", "base": "87cf52571cd4d9dc23891261067cc1c932dfc693", "head": "87cf52571cd4d9dc23891261067cc1c932dfc693"}');
INSERT INTO "events" VALUES(22,'947b1808ed5147e1aebccb756c8ba664','2027-01-02 13:02:57.846000','task.started','{"task": "947b1808ed5147e1aebccb756c8ba664"}');
INSERT INTO "events" VALUES(23,'947b1808ed5147e1aebccb756c8ba664','2027-01-02 13:02:57.890000','stage.started','{"agent": "scaffolder", "mode": "standard"}');
INSERT INTO "events" VALUES(24,'947b1808ed5147e1aebccb756c8ba664','2027-01-02 13:02:57.928000','model.finished','{"stage": "scaffolder", "model": "gpt-4o at 127.0.0.1:40021", "inputTokens": 359, "outputTokens": 47, "costUsd": 0.0013675, "ms": 36, "outcome": "answered"}');
INSERT INTO "events" VALUES(25,'947b1808ed5147e1aebccb756c8ba664','2027-01-02 13:02:57.928000','tool.started','{"agent": "scaffolder", "tool": "write_file"}');
INSERT INTO "events" VALUES(26,'947b1808ed5147e1aebccb756c8ba664','2027-01-02 13:02:57.954000','tool.finished','{"agent": "scaffolder", "tool": "write_file", "ok": true, "ms": 25}');
INSERT INTO "events" VALUES(27,'947b1808ed5147e1aebccb756c8ba664','2027-01-02 13:02:57.964000','model.finished','{"stage": "scaffolder", "model": "gpt-4o at 127.0.0.1:40021", "inputTokens": 362, "outputTokens": 1, "costUsd": 0.000915, "ms": 3, "outcome": "answered"}');
INSERT INTO "events" VALUES(28,'947b1808ed5147e1aebccb756c8ba664','2027-01-02 13:02:57.972000','stage.finished','{"agent": "scaffolder", "attempts": 1, "reason": null}');
INSERT INTO "events" VALUES(29,'947b1808ed5147e1aebccb756c8ba664','2027-01-02 13:02:57.979000','run.finished','{"status": "SUCCEEDED", "reasons": [], "findings": 0, "files": {"checked": 1}, "ms": 135, "calls": 2, "inputTokens": 721, "outputTokens": 48, "costUsd": 0.0022825}');
INSERT INTO "events" VALUES(30,'947b1808ed5147e1aebccb756c8ba664','2027-01-02 13:02:58.022054','proposal.decided','{"decision": "accepted", "member": "ada"}');
CREATE TABLE findings (
	id INTEGER NOT NULL,
	run_id VARCHAR NOT NULL,
	repository VARCHAR NOT NULL,
	number INTEGER,
	finding_id VARCHAR NOT NULL,
	rule VARCHAR NOT NULL,
	severity VARCHAR NOT NULL,
	path VARCHAR NOT NULL,
	line INTEGER NOT NULL,
	title VARCHAR NOT NULL,
	needs_approval BOOLEAN NOT NULL,
	outcome VARCHAR,
	created_at DATETIME NOT NULL,
	PRIMARY KEY (id),
	FOREIGN KEY(run_id) REFERENCES runs (id)
);
INSERT INTO "findings" VALUES(1,'7fef0d827bac4f559a20db0043ba7b65','acme/shop',1,'d87a8235','model','critical','pay.py',2,'Division by zero',0,NULL,'2027-01-02 13:02:56.673392');
INSERT INTO "findings" VALUES(2,'61d9d9bfb96d471b9eca2ea884c5de04','acme/shop',NULL,'d87a8235','model','critical','pay.py',2,'Division by zero',0,NULL,'2027-01-02 13:02:57.330385');
CREATE TABLE holds (
	id VARCHAR NOT NULL,
	member VARCHAR NOT NULL,
	stage VARCHAR,
	usd DOUBLE NOT NULL,
	expires DATETIME,
	PRIMARY KEY (id),
	FOREIGN KEY(member) REFERENCES members (name)
);
INSERT INTO "holds" VALUES('947b1808ed5147e1aebccb756c8ba664','ada',NULL,2.0,NULL);
CREATE TABLE members (
	name VARCHAR NOT NULL,
	role VARCHAR NOT NULL,
	monthly_budget DOUBLE,
	stage_budgets JSON,
	created_at DATETIME NOT NULL,
	revoked_at DATETIME,
	PRIMARY KEY (name)
);
INSERT INTO "members" VALUES('admin','admin',NULL,NULL,'2027-01-02 13:02:53.410659',NULL);
INSERT INTO "members" VALUES('ada','member',20.0,'{"critique": 5.0}','2027-01-02 13:02:53.540632',NULL);
INSERT INTO "members" VALUES('bob','member',NULL,NULL,'2027-01-02 13:02:53.546439','2027-01-02 13:02:53.615674');
INSERT INTO "members" VALUES('eve','admin',NULL,NULL,'2027-01-02 13:02:53.549689',NULL);
CREATE TABLE open_checks (
	lane VARCHAR NOT NULL,
	head VARCHAR NOT NULL,
	run_id VARCHAR NOT NULL,
	held_until DATETIME,
	PRIMARY KEY (lane, head),
	FOREIGN KEY(run_id) REFERENCES runs (id)
);
CREATE TABLE patches (
	run_id VARCHAR NOT NULL,
	content BLOB NOT NULL,
	decision VARCHAR,
	PRIMARY KEY (run_id),
	FOREIGN KEY(run_id) REFERENCES runs (id)
);
INSERT INTO "patches" VALUES('947b1808ed5147e1aebccb756c8ba664',X'64696666202D2D67697420612F612E707920622F612E70790A6E65772066696C65206D6F6465203130303634340A696E64657820303030303030303030303030303030303030303030303030303030303030303030303030303030302E2E373666353136663739663033366134333464366632353861623036376635636235636239633935610A2D2D2D202F6465762F6E756C6C0A2B2B2B20622F612E70790A4040202D302C30202B312040400A2B41203D20310A','accepted');
CREATE TABLE runs (
	id VARCHAR NOT NULL,
	kind VARCHAR NOT NULL,
	repository VARCHAR NOT NULL,
	number INTEGER,
	title VARCHAR,
	head VARCHAR,
	member VARCHAR,
	payload JSON NOT NULL,
	depends_on JSON NOT NULL,
	lane VARCHAR,
	held_lane VARCHAR,
	state VARCHAR NOT NULL,
	attempts INTEGER NOT NULL,
	lease_until DATETIME,
	cancel_reason VARCHAR,
	status VARCHAR,
	report JSON,
	created_at DATETIME NOT NULL,
	started_at DATETIME,
	finished_at DATETIME,
	PRIMARY KEY (id),
	FOREIGN KEY(member) REFERENCES members (name),
	UNIQUE (held_lane)
);
INSERT INTO "runs" VALUES('7fef0d827bac4f559a20db0043ba7b65','pull_request','acme/shop',1,'Change 1','6c9c777ed9c6aeff6b06d8ce5c6cbf6ed6c17600',NULL,'{}','[]','acme/shop#1',NULL,'finished',1,NULL,NULL,'FAILED','{"version": 1, "runId": "7fef0d827bac4f559a20db0043ba7b65", "status": "FAILED", "reasons": ["critical-finding"], "findings": [{"id": "d87a8235", "rule": "model", "severity": "critical", "path": "pay.py", "line": 2, "endLine": 2, "title": "Division by zero", "detail": "It goes wrong.", "suggestion": null, "evidence": "confirmed", "proof": null, "needsApproval": false, "code": "    return total / count", "removed": false}], "files": [{"path": "pay.py", "state": "reviewed", "reason": null}], "gates": [], "usage": {"calls": 2, "inputTokens": 912, "outputTokens": 66, "costUsd": 0.00294}, "dropped": {}, "notes": [], "stages": [], "proposal": null, "briefing": null, "nextStep": null, "waivedBy": null, "model": "gpt-4o at 127.0.0.1:40021", "seconds": 0.463}','2027-01-02 13:02:53.697034','2027-01-02 13:02:53.704528','2027-01-02 13:02:56.669432');
INSERT INTO "runs" VALUES('61d9d9bfb96d471b9eca2ea884c5de04','review','acme/shop',NULL,'Review of topic','5a1817568dfe4da00c0aed8f14d8bb43b81bf481','ada','{"repository": "acme/shop", "dependsOn": [], "kind": "review", "head": "topic"}','[]',NULL,NULL,'finished',1,NULL,NULL,'FAILED','{"version": 1, "runId": "61d9d9bfb96d471b9eca2ea884c5de04", "status": "FAILED", "reasons": ["critical-finding"], "findings": [{"id": "d87a8235", "rule": "model", "severity": "critical", "path": "pay.py", "line": 2, "endLine": 2, "title": "Division by zero", "detail": "It goes wrong.", "suggestion": null, "evidence": "confirmed", "proof": null, "needsApproval": false, "code": "    return total / count", "removed": false}], "files": [{"path": "pay.py", "state": "reviewed", "reason": null}], "gates": [], "usage": {"calls": 2, "inputTokens": 912, "outputTokens": 66, "costUsd": 0.00294}, "dropped": {}, "notes": [], "stages": [], "proposal": null, "briefing": null, "nextStep": null, "waivedBy": null, "model": "gpt-4o at 127.0.0.1:40021", "seconds": 0.098}','2027-01-02 13:02:56.718421','2027-01-02 13:02:56.722013','2027-01-02 13:02:57.328873');
INSERT INTO "runs" VALUES('947b1808ed5147e1aebccb756c8ba664','task','acme/shop',NULL,'Add a constant','87cf52571cd4d9dc23891261067cc1c932dfc693','ada','{"repository": "acme/shop", "dependsOn": [], "kind": "task", "goal": "Add a constant", "spec": "", "agents": ["scaffolder"], "files": []}','[]',NULL,NULL,'finished',1,NULL,NULL,'SUCCEEDED','{"version": 1, "runId": "947b1808ed5147e1aebccb756c8ba664", "status": "SUCCEEDED", "reasons": [], "findings": [], "files": [{"path": "a.py", "state": "checked", "reason": null}], "gates": [], "usage": {"calls": 2, "inputTokens": 721, "outputTokens": 48, "costUsd": 0.0022825}, "dropped": {}, "notes": ["No gate ran on this proposal, so nothing shows that its tests pass."], "stages": [{"agent": "scaffolder", "summary": "Done.", "attempts": 1, "reason": null, "detail": null}], "proposal": {"id": "20270102-130257844-6b62", "files": ["a.py"], "diff": "--- /dev/null\n+++ b/a.py\n@@ -0,0 +1 @@\n+A = 1", "state": "accepted"}, "briefing": null, "nextStep": null, "waivedBy": null, "model": null, "seconds": 0.135}','2027-01-02 13:02:57.342348','2027-01-02 13:02:57.347380','2027-01-02 13:02:58.004366');
CREATE TABLE spend (
	id INTEGER NOT NULL,
	time DATETIME NOT NULL,
	run_id VARCHAR,
	member VARCHAR,
	repository VARCHAR,
	stage VARCHAR NOT NULL,
	model VARCHAR NOT NULL,
	input_tokens INTEGER NOT NULL,
	output_tokens INTEGER NOT NULL,
	usd DOUBLE,
	PRIMARY KEY (id),
	FOREIGN KEY(member) REFERENCES members (name),
	FOREIGN KEY(run_id) REFERENCES runs (id)
);
INSERT INTO "spend" VALUES(1,'2027-01-02 13:02:56.101000','7fef0d827bac4f559a20db0043ba7b65',NULL,'acme/shop','critique','gpt-4o at 127.0.0.1:40021',550,45,0.001825);
INSERT INTO "spend" VALUES(2,'2027-01-02 13:02:56.109000','7fef0d827bac4f559a20db0043ba7b65',NULL,'acme/shop','reflection','gpt-4o at 127.0.0.1:40021',362,21,0.001115);
INSERT INTO "spend" VALUES(3,'2027-01-02 13:02:57.313000','61d9d9bfb96d471b9eca2ea884c5de04','ada','acme/shop','critique','gpt-4o at 127.0.0.1:40021',550,45,0.001825);
INSERT INTO "spend" VALUES(4,'2027-01-02 13:02:57.320000','61d9d9bfb96d471b9eca2ea884c5de04','ada','acme/shop','reflection','gpt-4o at 127.0.0.1:40021',362,21,0.001115);
INSERT INTO "spend" VALUES(5,'2027-01-02 13:02:57.928000','947b1808ed5147e1aebccb756c8ba664','ada','acme/shop','scaffolder','gpt-4o at 127.0.0.1:40021',359,47,0.0013675);
INSERT INTO "spend" VALUES(6,'2027-01-02 13:02:57.964000','947b1808ed5147e1aebccb756c8ba664','ada','acme/shop','scaffolder','gpt-4o at 127.0.0.1:40021',362,1,0.000915);
CREATE TABLE tokens (
	id INTEGER NOT NULL,
	member VARCHAR NOT NULL,
	digest VARCHAR NOT NULL,
	created_at DATETIME NOT NULL,
	revoked_at DATETIME,
	PRIMARY KEY (id),
	FOREIGN KEY(member) REFERENCES members (name),
	UNIQUE (digest)
);
INSERT INTO "tokens" VALUES(1,'admin','f32ff4d57177bc6be8bb4afc6e8cfb7bc82897e57466e4fe6555e16df337fb23','2027-01-02 13:02:53.412369',NULL);
INSERT INTO "tokens" VALUES(2,'ada','ac37fdd5d033690123bed7cb0f91bb10d995c416b12821ac944ddb55c5980bb0','2027-01-02 13:02:53.543002',NULL);
INSERT INTO "tokens" VALUES(3,'bob','d1ee6744394e911c0f8ab2e093a8938b98c208f367ab8465425477de5c3c24ae','2027-01-02 13:02:53.547222','2027-01-02 13:02:53.616649');
INSERT INTO "tokens" VALUES(4,'eve','b7cdf04bbd7403864de04c12fda0b7479f2ebd5f601e71276dba8d131fb08924','2027-01-02 13:02:53.550382',NULL);
CREATE INDEX ix_runs_created_at ON runs (created_at);
CREATE INDEX ix_runs_lane ON runs (lane);
CREATE INDEX runs_by_state ON runs (state, created_at);
CREATE INDEX ix_events_run_id ON events (run_id);
CREATE INDEX findings_by_pull_request ON findings (repository, number);
CREATE INDEX ix_findings_run_id ON findings (run_id);
CREATE INDEX ix_spend_time ON spend (time);
CREATE INDEX spend_by_member ON spend (member, time);
CREATE INDEX ix_deliveries_run_id ON deliveries (run_id);
CREATE INDEX ix_embeddings_created_at ON embeddings (created_at);
CREATE INDEX ix_findings_created_at ON findings (created_at);
CREATE INDEX ix_runs_finished_at ON runs (finished_at);
CREATE INDEX ix_spend_run_id ON spend (run_id);
COMMIT;

BEGIN TRANSACTION;
CREATE TABLE calls (time TEXT, day TEXT, run TEXT, repository TEXT, stage TEXT, model TEXT,
        input_tokens INTEGER, output_tokens INTEGER, usd REAL);
INSERT INTO "calls" VALUES('2027-01-02T13:13:02.621+00:00','2027-01-02','20270102-131301320-2db6','/home/user/project','critique','gpt-4o at 127.0.0.1:44191',567,86,0.0022775);
INSERT INTO "calls" VALUES('2027-01-02T13:13:02.639+00:00','2027-01-02','20270102-131301320-2db6','/home/user/project','reflection','gpt-4o at 127.0.0.1:44191',411,38,0.0014075);
INSERT INTO "calls" VALUES('2027-01-02T13:13:06.465+00:00','2027-01-02','20270102-131305164-06d2','/home/user/project','scaffolder','gpt-4o at 127.0.0.1:44191',400,58,0.00158);
INSERT INTO "calls" VALUES('2027-01-02T13:13:06.554+00:00','2027-01-02','20270102-131305164-06d2','/home/user/project','scaffolder','gpt-4o at 127.0.0.1:44191',404,1,0.00102);
CREATE TABLE holds (id INTEGER PRIMARY KEY AUTOINCREMENT, run TEXT, usd REAL, pid INTEGER, expires REAL);
CREATE TABLE months (month TEXT PRIMARY KEY, usd REAL);
INSERT INTO "months" VALUES('2027-01',0.006285);
CREATE INDEX calls_by_run ON calls (run, usd);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('holds',4);
COMMIT;
PRAGMA user_version = 1;

BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE benchmarks (
	id VARCHAR NOT NULL,
	created DOUBLE NOT NULL,
	task VARCHAR NOT NULL,
	dataset VARCHAR NOT NULL,
	public_truth BOOLEAN NOT NULL,
	source JSON NOT NULL,
	revision INTEGER NOT NULL,
	CONSTRAINT pk_benchmarks PRIMARY KEY (id),
	CONSTRAINT uq_benchmarks_task_dataset UNIQUE (task, dataset)
);
INSERT INTO "benchmarks" VALUES('3a16a6a87ba95ab5',1.79891352050519299512e+09,'localization','widgets',0,'{"root": "/data/widgets", "models": null, "targets": null, "split": "test", "sensor": null}',0);
CREATE TABLE counters (
	name VARCHAR NOT NULL,
	used INTEGER NOT NULL,
	expires DOUBLE NOT NULL,
	CONSTRAINT pk_counters PRIMARY KEY (name)
);
CREATE TABLE credentials (
	id VARCHAR NOT NULL,
	created DOUBLE NOT NULL,
	user_id VARCHAR NOT NULL,
	digest VARCHAR NOT NULL,
	label VARCHAR,
	expires DOUBLE,
	CONSTRAINT pk_credentials PRIMARY KEY (id),
	CONSTRAINT fk_credentials_user_id FOREIGN KEY(user_id) REFERENCES users (id),
	CONSTRAINT uq_credentials_digest UNIQUE (digest)
);
CREATE TABLE methods (
	id VARCHAR NOT NULL,
	created DOUBLE NOT NULL,
	user_id VARCHAR NOT NULL,
	name VARCHAR NOT NULL,
	modality VARCHAR NOT NULL,
	unseen BOOLEAN NOT NULL,
	description VARCHAR NOT NULL,
	CONSTRAINT pk_methods PRIMARY KEY (id),
	CONSTRAINT fk_methods_user_id FOREIGN KEY(user_id) REFERENCES users (id),
	CONSTRAINT uq_methods_user_id_name UNIQUE (user_id, name)
);
INSERT INTO "methods" VALUES('ccbacec9b37e29c6',1.79891352074188256258e+09,'18db080e870a11a9','Mine','rgbd',0,'');
CREATE TABLE submissions (
	id VARCHAR NOT NULL,
	created DOUBLE NOT NULL,
	method_id VARCHAR NOT NULL,
	benchmark_id VARCHAR NOT NULL,
	published BOOLEAN NOT NULL,
	state VARCHAR NOT NULL,
	tries INTEGER NOT NULL,
	score DOUBLE,
	seconds DOUBLE,
	figures JSON NOT NULL,
	digest VARCHAR NOT NULL,
	filename VARCHAR NOT NULL,
	details JSON NOT NULL,
	CONSTRAINT pk_submissions PRIMARY KEY (id),
	CONSTRAINT fk_submissions_method_id FOREIGN KEY(method_id) REFERENCES methods (id),
	CONSTRAINT fk_submissions_benchmark_id FOREIGN KEY(benchmark_id) REFERENCES benchmarks (id),
	CONSTRAINT uq_submissions_method_id_benchmark_id_digest UNIQUE (method_id, benchmark_id, digest)
);
INSERT INTO "submissions" VALUES('3dbfff8856a8b0c9',1.79891352074728369707e+09,'ccbacec9b37e29c6','3a16a6a87ba95ab5',1,'scored',1,0.0625,NULL,'{"bop19_average_recall": 0.0625, "bop19_average_recall_vsd": 0.0625, "bop19_average_recall_mssd": 0.0625, "bop19_average_recall_mspd": 0.0625}','3621be2e59d6c335a7b52ad44df70d122d5466ba503fea7139b8fecb555838be','mine.csv','{}');
CREATE TABLE uploads (
	submission_id VARCHAR NOT NULL,
	content BLOB NOT NULL,
	CONSTRAINT pk_uploads PRIMARY KEY (submission_id),
	CONSTRAINT fk_uploads_submission_id FOREIGN KEY(submission_id) REFERENCES submissions (id) ON DELETE CASCADE
);
INSERT INTO "uploads" VALUES('3dbfff8856a8b0c9',X'7363656E655F69642C696D5F69642C6F626A5F69642C73636F72652C522C742C74696D650A312C302C312C312E302C302E313836323431313736373435303738313220302E3938323530343035383034393934343520302E3020302E37383731343637333533363138393432202D302E31343932303936393834383739373637202D302E35393834343530353431393134373636202D302E3538373937343639343236333034343820302E3131313435353131313130393839323639202D302E383031313633383531363032303035362C35352E3038323930333431373534373737362033382E3037363639333633363433363935203439322E30373736303730353431383238362C2D312E300A');
CREATE TABLE users (
	id VARCHAR NOT NULL,
	created DOUBLE NOT NULL,
	name VARCHAR NOT NULL,
	folded_name VARCHAR NOT NULL,
	password_hash VARCHAR NOT NULL,
	CONSTRAINT pk_users PRIMARY KEY (id),
	CONSTRAINT uq_users_folded_name UNIQUE (folded_name)
);
INSERT INTO "users" VALUES('18db080e870a11a9',1.79891352068781232827e+09,'ada','ada','$argon2id$v=19$m=65536,t=3,p=4$eYgdmwN4Dj7Mkf8XdOqqng$DP6pKlhtRaOV8JiH5QFPiXI8W/ypo6lh9uEo35hTM5g');
CREATE INDEX ix_credentials_user_id ON credentials (user_id);
CREATE INDEX ix_counters_expires ON counters (expires);
CREATE INDEX ix_submissions_benchmark_id ON submissions (benchmark_id);
CREATE INDEX ix_submissions_state_created ON submissions (state, created);
COMMIT;

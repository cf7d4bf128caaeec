# The scenarios' `build` commands call the first three targets, which do nothing when up to date.
.PHONY: python node spring lint

PYTHON := python$(shell cat python/.python-version)

python: python/.venv/installed
node: node/node_modules/.package-lock.json
spring: spring/target/orders.jar

python/.venv/installed: python/requirements.txt python/.python-version
	$(PYTHON) -m venv --clear python/.venv
	python/.venv/bin/pip install --quiet --disable-pip-version-check -r $<
	touch $@

python/.venv/linters: python/requirements-dev.txt python/.venv/installed
	python/.venv/bin/pip install --quiet --disable-pip-version-check -r $<
	touch $@

node/node_modules/.package-lock.json: node/package-lock.json
	cd node && npm ci --no-audit --no-fund

spring/target/orders.jar: spring/pom.xml $(shell find spring/src -type f)
	cd spring && mvn --quiet --batch-mode package

# Java is linted as it compiles, by -Xlint and -Werror. Go is linted with the rest of the module.
lint: python/.venv/linters node spring
	cd python && .venv/bin/ruff check && .venv/bin/ruff format --check && .venv/bin/mypy
	cd node && npm run --silent lint

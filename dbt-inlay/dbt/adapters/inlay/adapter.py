"""What dbt and the macros ask about schemas, tables and types."""

from typing import TYPE_CHECKING, Any

from dbt.adapters.base.impl import ConstraintSupport
from dbt.adapters.base.meta import available
from dbt.adapters.base.relation import BaseRelation, InformationSchema
from dbt.adapters.contracts.connection import AdapterResponse
from dbt.adapters.sql.impl import SQLAdapter
from dbt_common.contracts.constraints import ConstraintType
from dbt_common.exceptions import CompilationError, DbtRuntimeError

from . import config as model_config
from . import partitioning, seeds
from .column import InlayColumn
from .connections import InlayConnectionManager

if TYPE_CHECKING:
    import agate  # type: ignore[import-untyped]

CATALOG_COLUMNS = (
    *("table_database", "table_schema", "table_name", "table_type", "table_comment"),
    *("table_owner", "column_name", "column_index", "column_type", "column_comment"),
)


class InlayAdapter(SQLAdapter):
    ConnectionManager = InlayConnectionManager
    Column = InlayColumn
    AdapterSpecificConfigs = model_config.InlayConfig

    CONSTRAINT_SUPPORT = {  # noqa: RUF012
        ConstraintType.not_null: ConstraintSupport.ENFORCED,
        ConstraintType.primary_key: ConstraintSupport.NOT_ENFORCED,
        ConstraintType.unique: ConstraintSupport.NOT_SUPPORTED,
        ConstraintType.check: ConstraintSupport.NOT_SUPPORTED,
        ConstraintType.foreign_key: ConstraintSupport.NOT_SUPPORTED,
    }

    @classmethod
    def date_function(cls) -> str:
        return "now()"

    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        """The rows of a statement, without the types that agate would guess for their text."""
        _, cursor = self.connections.add_select_query(sql)
        with self.connections.exception_handler(sql):
            return list(cursor)

    # Schemas and relations. Unlike information_schema, SHOW loads no table.

    def list_schemas(self, database: str) -> list[str]:
        own = self.config.credentials.database
        if database not in (own, self.quote(own)):  # type: ignore[no-untyped-call]
            raise DbtRuntimeError(f"the profile opens the database {own}, so not {database}")
        return [name for (name,) in self._rows("show schemas")]

    def check_schema_exists(self, database: str, schema: str) -> bool:
        return schema in self.list_schemas(database)

    def list_relations_without_caching(self, schema_relation: BaseRelation) -> list[BaseRelation]:
        database, schema = str(schema_relation.database), str(schema_relation.schema)
        names = self.list_schemas(database)
        if not schema_relation.quote_policy.schema:
            schema = next((name for name in names if name.lower() == schema.lower()), schema)
        if schema not in names:
            return []
        return [
            self.Relation.create(database=database, schema=schema, identifier=name, type=kind)
            for _, name, kind in self._rows(
                f"show tables in {schema_relation.without_identifier()}"
            )
        ]

    def drop_schema(self, relation: BaseRelation) -> None:
        # A REST or Glue catalog drops one thing per commit, so it refuses CASCADE.
        for member in self.list_relations_without_caching(relation):
            self.drop_relation(member)  # type: ignore[no-untyped-call]
        super().drop_schema(relation)

    def _get_one_catalog(
        self,
        information_schema: InformationSchema,
        schemas: set[str],
        used_schemas: frozenset[tuple[str, str]],
    ) -> "agate.Table":
        import agate

        database, rows = str(information_schema.database), []
        wanted = {schema.lower() for schema in schemas}
        for schema in (name for name in self.list_schemas(database) if name.lower() in wanted):
            for relation in self.list_relations_without_caching(
                self.Relation.create(database=database, schema=schema)
            ):
                kind = "VIEW" if relation.is_view else "BASE TABLE"
                comment = self._properties(relation).get("comment")
                table = (database, schema, relation.identifier, kind, comment, None)
                columns = enumerate(self._rows(f"describe {relation}"), 1)
                rows += [(*table, name, index, of, None) for index, (name, of, _) in columns]
        text = agate.Text(cast_nulls=False)
        types = [agate.Number() if name == "column_index" else text for name in CATALOG_COLUMNS]
        return self._catalog_filter_table(agate.Table(rows, CATALOG_COLUMNS, types), used_schemas)

    @available.parse_list
    def describe(self, relation: BaseRelation) -> list[InlayColumn]:
        """The columns of a table or a view. One that does not exist has none."""
        if relation.schema is not None and not any(
            str(member.identifier).lower() == str(relation.identifier).lower()
            for member in self.list_relations_without_caching(relation)
        ):
            return []
        return [InlayColumn.create(name, of) for name, of, _ in self._rows(f"describe {relation}")]

    def expand_column_types(self, goal: BaseRelation, current: BaseRelation) -> None:
        """dbt lengthens strings here, and Iceberg's have no length."""

    # Config.

    def pre_model_hook(self, config: Any) -> None:
        model_config.check(config.model.config)

    def valid_incremental_strategies(self) -> list[str]:
        return list(model_config.STRATEGY_KEYS)

    @classmethod
    def process_parsed_constraint(cls, parsed_constraint: Any, render_func: Any) -> str | None:
        support = cls.CONSTRAINT_SUPPORT.get(parsed_constraint.type)
        if support == ConstraintSupport.NOT_SUPPORTED and parsed_constraint.warn_unsupported:
            raise CompilationError(
                f"dbt-inlay does not support the constraint {parsed_constraint.type.value}. "
                "To keep it as documentation, give it `warn_unsupported: false`"
            )
        return super().process_parsed_constraint(parsed_constraint, render_func)

    @available
    def incremental_strategy(self, config: Any) -> str:
        return model_config.strategy(config)

    @available
    def literal(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    @available
    def table_clauses(self, config: Any) -> str:
        """The `PARTITIONED BY` and `TBLPROPERTIES` of a model."""
        clauses = []
        if fields := partitioning.configured(config.get("partition_by")):
            clauses.append(f"partitioned by ({', '.join(field.sql for field in fields)})")
        if properties := model_config.table_properties(config.get("table_properties")):
            clauses.append(self._properties_clause(properties))
        return "\n".join(clauses)

    @available.parse_none
    def apply_table_config(self, relation: BaseRelation, config: Any) -> None:
        """Sets the properties of a table that is kept. Raises if it is partitioned otherwise."""
        wanted = partitioning.configured(config.get("partition_by"))
        # The table's partitioning decides which rows an overwrite removes.
        if wanted or config.get("incremental_strategy") == "insert_overwrite":
            [(statement,)] = self._rows(f"show create table {relation}")
            if set(found := partitioning.declared(statement)) != set(wanted):
                raise CompilationError(
                    f"partition_by is {[field.sql for field in wanted]}, but {relation} is "
                    f"partitioned by {[field.sql for field in found]}. Rebuild it with "
                    "--full-refresh, or change its partition fields with ALTER TABLE"
                )
        if properties := model_config.table_properties(config.get("table_properties")):
            changed = dict(sorted(properties.items() - self._properties(relation).items()))
            if changed:
                self.execute(f"alter table {relation} set {self._properties_clause(changed)}")

    def _properties(self, relation: BaseRelation) -> dict[str, str]:
        return dict(self._rows(f"show tblproperties {relation}"))

    def _properties_clause(self, properties: dict[str, str]) -> str:
        pairs = (f"{self.literal(key)} = {self.literal(text)}" for key, text in properties.items())
        return f"tblproperties ({', '.join(pairs)})"

    # Seeds.

    @classmethod
    def convert_number_type(cls, agate_table: "agate.Table", col_idx: int) -> str:
        return seeds.number_type(agate_table.columns[col_idx].values_without_nulls())

    @classmethod
    def convert_integer_type(cls, agate_table: "agate.Table", col_idx: int) -> str:
        return cls.convert_number_type(agate_table, col_idx)

    @classmethod
    def convert_datetime_type(cls, agate_table: "agate.Table", col_idx: int) -> str:
        return seeds.timestamp_type(agate_table.columns[col_idx].values_without_nulls())

    @available.parse_none
    def load_seed(self, sql: str, agate_table: "agate.Table") -> AdapterResponse:
        """Runs SQL in which `$1`, `$2` and so on are the seed's columns, as lists of text."""
        lists = [list(map(seeds.as_text, column.values())) for column in agate_table.columns]
        _, cursor = self.connections.add_query(sql, bindings=lists)
        return self.connections.get_response(cursor)

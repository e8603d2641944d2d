//! The columns of the catalog's tables, as PostgreSQL 15 names them.
//!
//! They are written in groups, as `type: name name=default; …`. Without a default, a number is 0, a `bool` is
//! false, a `"char"` is empty, and the rest is null. After a type with `?`, every column is null.

use crate::postgres::types::{Base, Type};

pub(crate) const CATALOG: &str = "pg_catalog";
pub(crate) const INFORMATION: &str = "information_schema";

type Tables = &'static [(&'static str, &'static str)];

#[rustfmt::skip]
const CATALOG_TABLES: Tables = &[
    ("pg_am", r#"oid: oid; name: amname; text: amhandler; "char": amtype=t"#),
    ("pg_attribute", r#"oid: attrelid; name: attname; oid: atttypid; int4: attstattarget; int2: attlen attnum; int4: attndims attcacheoff=-1 atttypmod; bool: attbyval; "char": attalign=i attstorage=p attcompression; bool: attnotnull atthasdef atthasmissing; "char": attidentity attgenerated; bool: attisdropped attislocal=t; int4: attinhcount; oid: attcollation; text[]: attacl attoptions attfdwoptions attmissingval"#),
    ("pg_class", r#"oid: oid; name: relname; oid: relnamespace reltype reloftype relowner relam relfilenode reltablespace; int4: relpages; float4: reltuples=-1; int4: relallvisible; oid: reltoastrelid; bool: relhasindex relisshared; "char": relpersistence=p relkind; int2: relnatts relchecks; bool: relhasrules relhastriggers relhassubclass relrowsecurity relforcerowsecurity relispopulated=t; "char": relreplident=d; bool: relispartition; oid: relrewrite relfrozenxid relminmxid; text[]: relacl reloptions; text: relpartbound"#),
    ("pg_database", r#"oid: oid; name: datname; oid: datdba; int4: encoding=6; "char": datlocprovider=c; bool: datistemplate datallowconn=t; int4: datconnlimit=-1; oid: datfrozenxid datminmxid dattablespace; text: datcollate=C datctype=C daticulocale datcollversion; text[]: datacl"#),
    ("pg_get_keywords", r#"text: word; "char": catcode=R; bool: barelabel; text: catdesc=reserved baredesc"#),
    ("pg_namespace", "oid: oid; name: nspname; oid: nspowner; text[]: nspacl"),
    ("pg_roles", "name: rolname; bool: rolsuper rolinherit=t rolcreaterole rolcreatedb rolcanlogin rolreplication; int4: rolconnlimit=-1; text: rolpassword; timestamptz: rolvaliduntil; bool: rolbypassrls; text[]: rolconfig; oid: oid"),
    ("pg_settings", "text: name setting unit category short_desc extra_desc context=user vartype=string source min_val max_val; text[]: enumvals; text: boot_val reset_val"),
    ("pg_stat_user_tables", "oid: relid; name: schemaname relname; int8?: seq_scan idx_scan n_tup_ins n_tup_upd n_tup_del n_live_tup n_dead_tup; timestamptz: last_vacuum last_analyze"),
    ("pg_tables", "name: schemaname tablename tableowner tablespace; bool: hasindexes hasrules hastriggers rowsecurity"),
    ("pg_tablespace", "oid: oid; name: spcname=pg_default; oid: spcowner; text[]: spcacl spcoptions"),
    ("pg_type", r#"oid: oid; name: typname; oid: typnamespace typowner; int2: typlen; bool: typbyval; "char": typtype=b typcategory; bool: typispreferred typisdefined=t; "char": typdelim=,; oid: typrelid; text: typsubscript; oid: typelem typarray; text: typinput typoutput typreceive typsend typmodin typmodout typanalyze; "char": typalign=i typstorage=p; bool: typnotnull; oid: typbasetype; int4: typtypmod=-1 typndims; oid: typcollation; text: typdefaultbin typdefault; text[]: typacl"#),
    ("pg_user", "name: usename; oid: usesysid; bool: usecreatedb usesuper userepl usebypassrls; text: passwd; timestamptz: valuntil; text[]: useconfig"),
    ("pg_views", "name: schemaname viewname viewowner; text: definition"),
];

/// Stoa has none of these things.
#[rustfmt::skip]
const EMPTY_CATALOG_TABLES: Tables = &[
    ("pg_attrdef", "oid: oid adrelid; int2: adnum; text: adbin"),
    ("pg_auth_members", "oid: roleid member grantor; bool: admin_option"),
    ("pg_collation", r#"oid: oid; name: collname; oid: collnamespace collowner; "char": collprovider; bool: collisdeterministic; int4: collencoding; text: collcollate collctype colliculocale collversion"#),
    ("pg_constraint", r#"oid: oid; name: conname; oid: connamespace; "char": contype; bool: condeferrable condeferred convalidated; oid: conrelid contypid conindid conparentid confrelid; "char": confupdtype confdeltype confmatchtype; bool: conislocal; int4: coninhcount; bool: connoinherit; int2[]: conkey confkey; oid[]: conpfeqop conppeqop conffeqop; int2[]: confdelsetcols; oid[]: conexclop; text: conbin"#),
    ("pg_default_acl", r#"oid: oid defaclrole defaclnamespace; "char": defaclobjtype; text[]: defaclacl"#),
    ("pg_depend", r#"oid: classid objid; int4: objsubid; oid: refclassid refobjid; int4: refobjsubid; "char": deptype"#),
    ("pg_description", "oid: objoid classoid; int4: objsubid; text: description"),
    ("pg_enum", "oid: oid enumtypid; float4: enumsortorder; name: enumlabel"),
    ("pg_extension", "oid: oid; name: extname; oid: extowner extnamespace; bool: extrelocatable; text: extversion; oid[]: extconfig; text[]: extcondition"),
    ("pg_foreign_server", "oid: oid; name: srvname; oid: srvowner srvfdw; text: srvtype srvversion; text[]: srvacl srvoptions"),
    ("pg_foreign_table", "oid: ftrelid ftserver; text[]: ftoptions"),
    ("pg_index", "oid: indexrelid indrelid; int2: indnatts indnkeyatts; bool: indisunique indnullsnotdistinct indisprimary indisexclusion indimmediate indisclustered indisvalid indcheckxmin indisready indislive indisreplident; int2[]: indkey; oid[]: indcollation indclass; int2[]: indoption; text: indexprs indpred"),
    ("pg_indexes", "name: schemaname tablename indexname tablespace; text: indexdef"),
    ("pg_inherits", "oid: inhrelid inhparent; int4: inhseqno; bool: inhdetachpending"),
    ("pg_language", "oid: oid; name: lanname; oid: lanowner; bool: lanispl lanpltrusted; text[]: lanacl"),
    ("pg_matviews", "name: schemaname matviewname matviewowner tablespace; bool: hasindexes ispopulated; text: definition"),
    ("pg_opclass", "oid: oid opcmethod; name: opcname; oid: opcnamespace opcowner opcfamily opcintype; bool: opcdefault; oid: opckeytype"),
    ("pg_partitioned_table", r#"oid: partrelid; "char": partstrat; int2: partnatts; oid: partdefid; int2[]: partattrs; text: partexprs"#),
    ("pg_policy", r#"oid: oid; name: polname; oid: polrelid; "char": polcmd; bool: polpermissive; oid[]: polroles; text: polqual polwithcheck"#),
    ("pg_proc", r#"oid: oid; name: proname; oid: pronamespace proowner prolang; float4: procost prorows; oid: provariadic; "char": prokind; bool: prosecdef proleakproof proisstrict proretset; "char": provolatile proparallel; int2: pronargs pronargdefaults; oid: prorettype; oid[]: proargtypes proallargtypes; text[]: proargmodes proargnames; text: proargdefaults prosrc probin prosqlbody; text[]: proconfig proacl"#),
    ("pg_publication", "oid: oid; name: pubname; oid: pubowner; bool: puballtables pubinsert pubupdate pubdelete pubtruncate pubviaroot"),
    ("pg_publication_namespace", "oid: oid pnpubid pnnspid"),
    ("pg_publication_rel", "oid: oid prpubid prrelid; text: prqual; int2[]: prattrs"),
    ("pg_range", "oid: rngtypid rngsubtype rngmultitypid rngcollation rngsubopc"),
    ("pg_rewrite", r#"oid: oid; name: rulename; oid: ev_class; "char": ev_type ev_enabled; bool: is_instead; text: ev_qual ev_action"#),
    ("pg_sequence", "oid: seqrelid seqtypid; int8: seqstart seqincrement seqmax seqmin seqcache; bool: seqcycle"),
    ("pg_shdescription", "oid: objoid classoid; text: description"),
    ("pg_statistic_ext", "oid: oid stxrelid; name: stxname; oid: stxnamespace stxowner; int4: stxstattarget; int2[]: stxkeys; text[]: stxkind; text: stxexprs"),
    ("pg_trigger", r#"oid: oid tgrelid tgparentid; name: tgname; oid: tgfoid; int2: tgtype; "char": tgenabled; bool: tgisinternal; oid: tgconstrrelid tgconstrindid tgconstraint; bool: tgdeferrable tginitdeferred; int2: tgnargs; int2[]: tgattr; bytea: tgargs; text: tgqual"#),
];

#[rustfmt::skip]
const INFORMATION_TABLES: Tables = &[
    ("character_sets", "name: character_set_catalog character_set_schema character_set_name=UTF8 character_repertoire=UCS form_of_use=UTF8"),
    ("columns", "name: table_catalog table_schema table_name column_name; int4: ordinal_position; text: column_default is_nullable data_type; int4?: character_maximum_length character_octet_length numeric_precision numeric_precision_radix numeric_scale datetime_precision; text: interval_type; int4?: interval_precision; name: character_set_catalog character_set_schema character_set_name collation_catalog collation_schema collation_name domain_catalog domain_schema domain_name udt_catalog udt_schema=pg_catalog udt_name; text: is_self_referencing=NO is_identity=NO identity_generation is_generated=NEVER generation_expression is_updatable"),
    ("schemata", "name: catalog_name schema_name schema_owner default_character_set_catalog default_character_set_schema default_character_set_name; text: sql_path"),
    ("table_privileges", "name: grantor grantee table_catalog table_schema table_name; text: privilege_type is_grantable=NO with_hierarchy=NO"),
    ("tables", "name: table_catalog table_schema table_name; text: table_type; name: self_referencing_column_name; text: reference_generation; name: user_defined_type_catalog user_defined_type_schema user_defined_type_name; text: is_insertable_into is_typed=NO commit_action"),
    ("views", "name: table_catalog table_schema table_name; text: view_definition check_option=NONE is_updatable=NO is_insertable_into=NO"),
];

#[rustfmt::skip]
const EMPTY_INFORMATION_TABLES: Tables = &[
    ("check_constraints", "name: constraint_catalog constraint_schema constraint_name; text: check_clause"),
    ("constraint_column_usage", "name: table_catalog table_schema table_name column_name constraint_catalog constraint_schema constraint_name"),
    ("key_column_usage", "name: constraint_catalog constraint_schema constraint_name table_catalog table_schema table_name column_name; int4: ordinal_position position_in_unique_constraint"),
    ("parameters", "name: specific_catalog specific_schema specific_name; int4: ordinal_position; text: parameter_mode; name: parameter_name; text: data_type"),
    ("referential_constraints", "name: constraint_catalog constraint_schema constraint_name unique_constraint_catalog unique_constraint_schema unique_constraint_name; text: match_option update_rule delete_rule"),
    ("routines", "name: specific_catalog specific_schema specific_name routine_catalog routine_schema routine_name; text: routine_type data_type routine_definition"),
    ("sequences", "name: sequence_catalog sequence_schema sequence_name; text: data_type start_value minimum_value maximum_value increment cycle_option"),
    ("table_constraints", "name: constraint_catalog constraint_schema constraint_name table_catalog table_schema table_name; text: constraint_type is_deferrable initially_deferred enforced"),
    ("triggers", "name: trigger_catalog trigger_schema trigger_name; text: event_manipulation; name: event_object_catalog event_object_schema event_object_table; text: action_statement action_timing"),
];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Definition {
    pub(crate) schema: &'static str,
    pub(crate) name: &'static str,
    pub(crate) is_empty: bool,
    columns: &'static str,
}

pub(crate) fn all() -> impl Iterator<Item = Definition> {
    let groups = [
        (CATALOG, CATALOG_TABLES, false),
        (CATALOG, EMPTY_CATALOG_TABLES, true),
        (INFORMATION, INFORMATION_TABLES, false),
        (INFORMATION, EMPTY_INFORMATION_TABLES, true),
    ];
    groups.into_iter().flat_map(|(schema, tables, is_empty)| {
        tables.iter().map(move |(name, columns)| Definition { schema, name, is_empty, columns })
    })
}

pub(crate) fn find(parts: &[String]) -> Option<Definition> {
    let (schema, name) = match parts {
        [name] => (CATALOG, name),
        [.., schema, name] => (&**schema, name),
        [] => return None,
    };
    all().find(|own| own.schema == schema && own.name == name)
}

impl Definition {
    /// Each one's name, type and default.
    pub(crate) fn columns(
        self,
    ) -> impl Iterator<Item = (&'static str, Type, Option<&'static str>)> {
        self.columns.split("; ").flat_map(|group| {
            let (type_name, columns) = group.split_once(": ").expect("a group has a type");
            let kind = Type::named(type_name.trim_end_matches('?')).expect("it is a type");
            let default = match kind.category() {
                'N' | 'B' if !type_name.ends_with('?') => Some("0"),
                _ => (kind == Base::Char.one()).then_some(""),
            };
            columns.split(' ').map(move |column| match column.split_once('=') {
                Some((name, own)) => (name, kind, Some(own)),
                None => (column, kind, default),
            })
        })
    }
}

//! What a block tells others of an item: its header, as bytes.
//!
//! The body stays where it is, and a call of it links to the defining crate. The bytes are private to one
//! version of the crates, and are never stored in a file.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use borsh::io::{Read, Write};
use borsh::{BorshDeserialize, BorshSerialize};
use eingraph_ir::table::Form;
use eingraph_ir::{Condition, Extent, NodeId, Symbol};
use proc_macro2::{Ident, Literal, TokenStream};
use quote::quote;

use super::Block;
use super::header::{Demand, Header};
use super::reach::Sources;
use super::tree::TreeType;
use super::unit::{
    DefaultValue, Export, Generics, Interface, Links, Port, RecordPath, RustConst, Signature, Unit,
};
use crate::ast::{Generic, Item, ItemKind, Name, Path, Prefix};
use crate::errors::{Errors, Reported};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// An item of another block.
pub(crate) struct Import {
    /// Under the name that this block has for it.
    pub item: Item,
    /// Or what keeps it from being used.
    description: Result<Description, String>,
    parameters: Vec<Name>,
}

struct Description {
    is_struct: bool,
    /// The names in its angle brackets, and which of them take records.
    brackets: Vec<(String, bool)>,
    generics: Generics,
    parameters: Vec<(String, Port, Option<DefaultValue>)>,
    results: Vec<TreeType>,
    is_tuple: bool,
    conditions: Vec<Condition>,
    has_places: bool,
    demand: Demand,
    uninitialised: Option<String>,
    /// The columns of the parameters that each column of the results comes from.
    sources: Vec<Vec<usize>>,
    /// Those of its table, each with its key.
    consts: Vec<(Symbol, String)>,
    visibility: u8,
    /// Those that it mentions, each with its visibility.
    records: Vec<(u64, u8)>,
}

/// 3 for `pub`, 2 for `pub(crate)`, 1 for any other `pub(…)`, and 0 for none.
fn visibility(prefix: &Prefix) -> u8 {
    match &*prefix.visibility.to_string().replace(' ', "") {
        "pub" => 3,
        "pub(crate)" => 2,
        "" => 0,
        _ => 1,
    }
}

impl Import {
    pub fn new(name: &Path, path: TokenStream, bytes: &[u8]) -> Self {
        let named = |text: &str| Name {
            text: text.to_owned(),
            ident: Ident::new("imported", name.place.last),
        };
        let description = match borsh::from_slice::<(String, Result<Description, String>)>(bytes) {
            Ok((version, description)) if version == VERSION => description,
            _ => Err(format!(
                "is of another version of eingraph than this one, {VERSION}"
            )),
        };
        let known = description.as_ref().ok();
        let generics = known
            .iter()
            .flat_map(|x| &x.brackets)
            .map(|(own, is_record)| Generic {
                name: named(own),
                bound: is_record.then(|| named("Record")),
                default: None,
            });
        let parameters = Vec::from_iter(
            known
                .iter()
                .flat_map(|x| &x.parameters)
                .map(|x| named(&x.0)),
        );
        // Its functions for other blocks are those of the struct with nothing in each field.
        let fields = parameters.iter().map(|_| quote!(()));
        let (kind, ty) = match known.is_some_and(|own| own.is_struct) {
            true => (ItemKind::Struct(Vec::new()), quote!(#path<#(#fields),*>)),
            false => {
                let (parameters, result) = (Vec::new(), Err(Reported::ELSEWHERE));
                (ItemKind::Fn { parameters, result }, path.clone())
            }
        };
        let item = Item {
            prefix: Prefix::default(),
            name: named(&name.text),
            generics: Ok(generics.collect()),
            kind,
            body: Ok(Vec::new()),
            derivative: None,
            kernel: None,
            import: Some(crate::ast::Origin { path, ty }),
        };
        Self {
            item,
            description,
            parameters,
        }
    }

    pub(super) fn is_broken(&self) -> bool {
        self.description.is_err()
    }

    pub(super) fn sources(&self) -> Sources {
        let columns = self.description.iter().flat_map(|own| &own.sources);
        let set = |all: &Vec<usize>| Rc::new(all.iter().copied().map(NodeId).collect());
        columns.map(set).collect()
    }
}

impl<'a> Block<'a> {
    pub(super) fn imported(&mut self, import: &'a Import, errors: &mut Errors) -> Header<'a> {
        let (item, mut header) = (&import.item, Header::unchecked(&import.item));
        let (own, origin) = match (&import.description, &item.import) {
            (Ok(own), Some(origin)) => (own, origin),
            (description, _) => {
                let fault = description.as_ref().err().cloned().unwrap_or_default();
                errors.report(item.name.span(), format!("`{}` {fault}", item.name));
                return header;
            }
        };
        let mut consts = HashMap::new();
        for (position, (symbol, key)) in own.consts.iter().enumerate() {
            let (ty, position) = (&origin.ty, Literal::usize_unsuffixed(position));
            let path = Path {
                text: symbol.name.to_string(),
                tokens: quote!(<#ty>::__EXTENTS[#position]),
                place: item.name.span().into(),
            };
            let here = RustConst {
                key: key.clone(),
                is_imported: true,
                ..(&path).into()
            };
            consts.insert(symbol, self.const_symbol(here));
        }
        for &(id, visibility) in &own.records {
            let through = (
                RecordPath::Through(origin.ty.clone()),
                visibility.min(own.visibility),
            );
            self.record_paths.entry(id).or_insert(through);
        }

        let value = |symbol: &Symbol| consts.get(symbol).cloned().map(Extent::from);
        let mut generics = own.generics.clone();
        (generics.defaults.iter_mut()).for_each(|(_, own)| *own = own.substitute(&value));
        let ports = own.parameters.iter().map(|(_, port, _)| match port {
            Port::Value(ty) => Port::Value(ty.substitute(&value, &[])),
            Port::Size(_) => port.clone(),
        });
        let defaults = own.parameters.iter().map(|(.., default)| match default {
            Some(DefaultValue::Size(size)) => Some(DefaultValue::Size(size.substitute(&value))),
            _ => default.clone(),
        });
        header.generics = Ok(generics);
        header.signature = Ok(Signature {
            parameters: import.parameters.iter().zip(ports).collect(),
            defaults: defaults.collect(),
            results: own
                .results
                .iter()
                .map(|ty| ty.substitute(&value, &[]))
                .collect(),
            is_tuple: own.is_tuple,
        });
        header.conditions = own
            .conditions
            .iter()
            .map(|x| x.substitute(&value))
            .collect();
        header.links = Links {
            consts: consts.values().cloned().collect(),
            ..Links::default()
        };
        (header.has_places, header.demand) = (own.has_places, own.demand);
        header.uninitialised.clone_from(&own.uninitialised);
        if let Some(id) = header.record_id() {
            let direct = RecordPath::Direct(origin.path.clone());
            self.record_paths.insert(id, (direct, own.visibility));
        }
        header
    }

    /// Notes how Rust names the `struct` at `position`, which is of this block.
    pub(super) fn note_record(&mut self, position: usize) {
        let header = &self.headers[position];
        if let Some(id) = header.record_id() {
            let (prefix, ident) = (&header.item.prefix, &header.item.name.ident);
            let direct = RecordPath::Direct(quote!(#ident));
            self.record_paths.insert(id, (direct, visibility(prefix)));
        }
    }

    /// What other blocks get of the item at `position`.
    pub(super) fn export(
        &self,
        position: usize,
        unit: &Unit<'a>,
        sources: &Sources,
    ) -> Option<Export> {
        let header = &self.headers[position];
        if visibility(&header.item.prefix) == 0 || matches!(header.item.kind, ItemKind::Graph) {
            return None;
        }
        let mut records = BTreeMap::new();
        if let (Ok(signature), Ok(Interface::Fn(_) | Interface::Struct(_))) =
            (&header.signature, &unit.interface)
        {
            let types = signature
                .parameters
                .iter()
                .filter_map(|(_, port)| port.value());
            types
                .chain(&signature.results)
                .for_each(|ty| mentioned(&ty.form, &mut records));
        }
        records.retain(|id, _| Some(*id) != header.record_id());
        let description = self.description(header, unit, sources, &records);
        records.retain(|_, _| description.is_ok());
        Some(Export {
            description: borsh::to_vec(&(VERSION, description)).expect("it holds only types"),
            records: records
                .into_iter()
                .map(|(id, (_, fields))| (id, fields))
                .collect(),
        })
    }

    fn description(
        &self,
        header: &Header<'a>,
        unit: &Unit<'a>,
        sources: &Sources,
        records: &Mentioned,
    ) -> Result<Description, String> {
        let (item, own) = (header.item, visibility(&header.item.prefix));
        let (Ok(generics), Ok(signature)) = (&header.generics, &header.signature) else {
            return Err("has a mistake in its own block".into());
        };
        let mut visibilities = Vec::new();
        for (id, (name, _)) in records {
            let is_local = self
                .headers
                .iter()
                .any(|x| x.record_id() == Some(*id) && x.item.import.is_none());
            let its = self.record_paths.get(id).map_or(0, |(_, its)| *its);
            if its < own || (its == 1 && !is_local) {
                let wider = if own == 3 { "pub" } else { "pub(crate)" };
                return Err(format!(
                    "can't be used here, as it mentions the record `{name}`, which is less visible\n\
                     help: make `{name}` `{wider}`"
                ));
            }
            visibilities.push((*id, its));
        }
        let parameters = signature.parameters.iter().zip(&signature.defaults);
        let values = signature
            .parameters
            .iter()
            .filter_map(|(_, port)| port.value());
        let width: usize = values.map(|ty| ty.columns.len()).sum();
        let takes_record =
            |name: &Name| generics.records.iter().any(|x| *x.symbol.name == name.text);
        let brackets = item.generics.iter().flatten();
        let key = |symbol: &Symbol| (symbol.clone(), self.consts[symbol.id as usize].key.clone());
        Ok(Description {
            is_struct: matches!(item.kind, ItemKind::Struct(_)),
            brackets: brackets
                .map(|x| (x.name.text.clone(), takes_record(&x.name)))
                .collect(),
            generics: generics.clone(),
            parameters: parameters
                .map(|((name, port), default)| (name.text.clone(), port.clone(), default.clone()))
                .collect(),
            results: signature.results.clone(),
            is_tuple: signature.is_tuple,
            conditions: header.conditions.clone(),
            has_places: header.has_places,
            demand: header.demand,
            uninitialised: header.uninitialised.clone(),
            sources: (sources.iter())
                .map(|all| (0..width).filter(|&x| all.contains(&NodeId(x))).collect())
                .collect(),
            consts: unit.table.consts.iter().map(key).collect(),
            visibility: own,
            records: visibilities,
        })
    }
}

/// The name and the number of fields of some records, by their ids.
type Mentioned = BTreeMap<u64, (String, usize)>;

fn mentioned(form: &Form, all: &mut Mentioned) {
    match form {
        Form::Record(name, members) => {
            all.insert(name.id, (name.to_string(), members.len()));
            members
                .iter()
                .for_each(|member| mentioned(&member.form, all));
        }
        Form::Array(_, entry) | Form::Optional(_, entry) => mentioned(entry, all),
        Form::Tensor | Form::Leaves(_) => {}
    }
}

/// Fields go in order, and a variant after its number. The crate `eingraph_ir` says why these are listed.
macro_rules! codec {
    ($ty:ident { $($field:ident),* }) => {
        codec!($ty, |value, out| { $(value.$field.serialize(out)?;)* Ok(()) },
            |bytes| Ok(Self { $($field: BorshDeserialize::deserialize_reader(bytes)?),* }));
    };
    ($ty:ident: $($tag:literal $variant:ident)|*) => {
        codec!($ty, |value, out| match value {
            $(Self::$variant(inner) => ($tag as u8, inner).serialize(out),)*
        }, |bytes| match u8::deserialize_reader(bytes)? {
            $($tag => BorshDeserialize::deserialize_reader(bytes).map(Self::$variant),)*
            _ => Err(borsh::io::ErrorKind::InvalidData.into()),
        });
    };
    ($ty:ident, |$value:ident, $out:ident| $write:expr, |$bytes:ident| $read:expr) => {
        impl BorshSerialize for $ty {
            fn serialize<W: Write>(&self, $out: &mut W) -> borsh::io::Result<()> {
                let $value = self;
                $write
            }
        }

        impl BorshDeserialize for $ty {
            fn deserialize_reader<R: Read>($bytes: &mut R) -> borsh::io::Result<Self> {
                $read
            }
        }
    };
}

codec! {
    Description {
        is_struct, brackets, generics, parameters, results, is_tuple, conditions, has_places, demand,
        uninitialised, sources, consts, visibility, records
    }
}
codec! { Generics { elems, dimensions, passed, flags, records, defaults } }
codec! { TreeType { form, columns } }
codec! { Demand { nodes, depth, loops } }
codec! { Port: 0 Value | 1 Size }
codec! { DefaultValue: 0 Size | 1 Number | 2 Formula }

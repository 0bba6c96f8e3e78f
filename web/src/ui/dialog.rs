//! A modal dialog. The browser holds the focus inside it and gives it back afterwards.

use web_sys::HtmlDialogElement;
use yew::prelude::*;

use super::Icon;

#[derive(PartialEq, Properties)]
pub struct DialogProps {
    pub title: AttrValue,
    /// Called for Esc and the close button. The owner then stops rendering the dialog.
    pub onclose: Callback<()>,
    #[prop_or_default]
    pub class: Classes,
    pub children: Html,
}

#[component]
pub fn Dialog(props: &DialogProps) -> Html {
    let node = use_node_ref();
    use_effect_with(node.clone(), |node| {
        let dialog = node.cast::<HtmlDialogElement>();
        dialog.iter().for_each(|dialog| drop(dialog.show_modal()));
        move || dialog.iter().for_each(HtmlDialogElement::close)
    });
    html! {
        <dialog ref={node} class={props.class.clone()} aria-label={&props.title}
            onclose={props.onclose.reform(drop)}>
            <h2>{ &props.title }</h2>
            { props.children.clone() }
            <button class="quiet close" aria-label="Close" onclick={props.onclose.reform(drop)}>
                { Icon::Close.html() }
            </button>
        </dialog>
    }
}
